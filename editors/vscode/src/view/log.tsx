// The scrolling transcript. It draws only the newest items, and follows the end until the user scrolls away.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Item } from "../shared/items";
import type { State } from "../shared/messages";
import { plural } from "../shared/text";
import { Icon, IconButton } from "./controls";
import { Question } from "./question";
import { Row } from "./row";
import { Welcome } from "./welcome";

const PAGE = 60;
const NEAR_PX = 24;

export function Log({ items, state }: { items: Item[]; state: State }) {
  const box = useRef<HTMLDivElement>(null);
  const content = useRef<HTMLDivElement>(null);
  const scroll = useRef({ following: true, top: 0 });
  /** The first item drawn, while the user reads further up. */
  const [held, hold] = useState<number>();
  const newest = Math.max(0, items.length - PAGE);
  const first = Math.min(held ?? newest, newest);

  const follow = () => {
    scroll.current.following = true;
    hold(undefined);
    box.current?.scrollTo(0, box.current.scrollHeight);
  };
  const readFrom = (index: number) => {
    scroll.current.following = false;
    hold(Math.max(0, index));
  };
  const showEarlier = () => {
    // At the very top a browser does not keep the reader's place.
    box.current?.scrollBy(0, 1);
    readFrom(first - PAGE);
  };
  const scrolled = () => {
    if (!box.current) return;
    const { scrollTop, scrollHeight, clientHeight } = box.current;
    const wentUp = scrollTop < scroll.current.top;
    scroll.current.top = scrollTop;
    if (scrollHeight - scrollTop - clientHeight < NEAR_PX) {
      if (!wentUp && !scroll.current.following) follow();
    } else if (wentUp) {
      if (first > 0 && scrollTop < clientHeight) showEarlier();
      else readFrom(first);
    }
  };

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => scroll.current.following && follow());
    for (const element of [box.current, content.current]) if (element) observer.observe(element);
    return () => observer.disconnect();
  }, []);
  const lastPrompt = items.findLast((item) => item.kind === "user" && !item.steering)?.id;
  useLayoutEffect(follow, [lastPrompt]);
  useLayoutEffect(() => {
    if (scroll.current.following) follow();
  }, [items]);

  // What the user unfolds stays where they clicked.
  const clicked = ({ target }: Event) => {
    if (target instanceof Element && target.closest("[aria-expanded=false]") && !state.running) readFrom(first);
  };

  const { running, questions, activity, cwd } = state;
  // A question stands in for the card of its call. A subagent's calls have ids of their own.
  const isAskedAbout = (item: Item) =>
    item.kind === "tool" && questions.some((question) => !question.agentName && question.toolCallId === item.callId);
  return (
    <div class="log-frame">
      <div
        class="log"
        ref={box}
        onScroll={scrolled}
        onClickCapture={clicked}
        role="log"
        aria-label="Conversation"
        aria-live="off"
      >
        <div class="items" ref={content}>
          {first > 0 && (
            <button type="button" class="quiet earlier" onClick={showEarlier}>
              Show earlier ({plural(first, "item")})
            </button>
          )}
          {lastPrompt === undefined && !questions.length && <Welcome state={state} />}
          {items
            .slice(first)
            .filter((item) => !isAskedAbout(item))
            .map((item) => (
              <Row key={item.id} item={item} cwd={cwd} busy={running} live={running && item === items.at(-1)} />
            ))}
          {questions.map((request) => (
            <Question key={request.requestId} request={request} />
          ))}
          {running && !questions.length && (
            <div class="working line muted">
              <Icon name="loading codicon-modifier-spin" />
              <span class="plain">{activity || "Working"}…</span>
            </div>
          )}
        </div>
      </div>
      {held !== undefined && (
        <div class={questions.length ? "to-end waiting" : "to-end"}>
          <IconButton
            icon="arrow-down"
            label={questions.length ? "Go to the request" : "Go to the end"}
            onClick={follow}
          />
        </div>
      )}
    </div>
  );
}
