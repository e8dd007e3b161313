// The scrolling transcript. It draws only the newest items, and follows the end until the user scrolls away.
// As the user scrolls up it draws more, and has earlier pages fetched before they are reached.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Item, modelOf, type State, waitingQuestions } from "../shared/state";
import { Icon, IconButton } from "./controls";
import { post } from "./host";
import { Question } from "./question";
import { Row } from "./row";
import { Welcome } from "./welcome";

const PAGE = 60;
const NEAR_PX = 24;

export function Log({ state }: { state: State }) {
  const { items, cursor } = state;
  const { running, activity, canRetry } = state.status;
  const box = useRef<HTMLDivElement>(null);
  const content = useRef<HTMLDivElement>(null);
  const scroll = useRef({ following: true, top: 0 });
  /** While the user reads further up, drawing starts this many items above that one. */
  const [held, hold] = useState<{ id?: string; above: number }>();
  const newest = Math.max(0, items.length - PAGE);
  const heldIndex = held ? items.findIndex((item) => item.id === held.id) : -1;
  const first = held && heldIndex >= 0 ? Math.max(0, Math.min(heldIndex - held.above, newest)) : newest;
  const hasEarlier = first > 0 || Boolean(cursor);

  const follow = () => {
    scroll.current.following = true;
    hold(undefined);
    box.current?.scrollTo(0, box.current.scrollHeight);
  };
  const stopFollowing = (above: number) => {
    scroll.current.following = false;
    hold({ id: items[first]?.id, above });
  };
  const showEarlier = () => {
    // At the very top a browser does not keep the reader's place.
    box.current?.scrollBy(0, 1);
    stopFollowing(PAGE);
  };
  const scrolled = () => {
    if (!box.current) return;
    const { scrollTop, scrollHeight, clientHeight } = box.current;
    const wentUp = scrollTop < scroll.current.top;
    scroll.current.top = scrollTop;
    if (scrollHeight - scrollTop - clientHeight < NEAR_PX) {
      if (!wentUp && !scroll.current.following) follow();
    } else if (wentUp) {
      if (hasEarlier && scrollTop < clientHeight) showEarlier();
      else stopFollowing(0);
    }
  };

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => scroll.current.following && follow());
    for (const element of [box.current, content.current]) if (element) observer.observe(element);
    return () => observer.disconnect();
  }, []);
  const needsPage = held !== undefined && first < 2 * PAGE;
  useLayoutEffect(() => {
    if (needsPage && cursor) post({ type: "loadEarlier", cursor });
  }, [needsPage, cursor]);
  useLayoutEffect(() => {
    if (running) follow();
  }, [state.status.turnId]);
  useLayoutEffect(() => {
    if (scroll.current.following) follow();
  }, [items]);

  const questions = waitingQuestions(state);
  const asked = questions[0]?.id;
  // Once a question is settled, the chat is followed again.
  useLayoutEffect(() => (asked ? follow : undefined), [asked]);

  // What the user unfolds stays where they clicked, unless the chat is moving.
  const clicked = ({ target }: Event) => {
    if (target instanceof Element && target.closest("[aria-expanded=false]") && (!running || asked)) stopFollowing(0);
  };

  // Questions are drawn last, and each stands in for the card of its call.
  const isRow = (item: Item) =>
    item.kind === "tool"
      ? !questions.some(({ toolCallId, toolCallIds = [toolCallId] }) => toolCallIds.includes(item.toolCallId))
      : item.kind !== "question";
  const lastEnd = items.findLast((item) => item.kind === "turnEnd");
  const needsModel = modelOf(state) === "";
  const isBlank = !cursor && !questions.length && !items.some((item) => item.kind === "prompt");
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
          {hasEarlier && (
            <button type="button" class="quiet earlier" onClick={showEarlier}>
              Show earlier
            </button>
          )}
          {isBlank && <Welcome needsModel={needsModel} />}
          {items
            .slice(first)
            .filter(isRow)
            .map((item) => (
              <Row key={item.id} item={item} busy={running} canRetry={item === lastEnd && canRetry === true} />
            ))}
          {questions.map((question) => (
            <Question key={question.id} question={question} />
          ))}
          {needsModel && !isBlank && <Welcome needsModel />}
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
            label={questions.length ? "Go to the question" : "Go to the end"}
            onClick={follow}
          />
        </div>
      )}
    </div>
  );
}
