// A command or a subagent that runs in the background.
import { useEffect, useState } from "preact/hooks";
import type { RunningTask } from "../shared/protocol";
import { elapsed, escapeInvisible } from "../shared/text";
import { Icon, IconButton } from "./controls";
import { post } from "./host";

const TICK_MS = 1000;

export function Task({ task: { taskId, description, kind, startedAt } }: { task: RunningTask }) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), TICK_MS);
    return () => clearInterval(timer);
  }, []);
  return (
    <div class="task line" title={`In the background: ${description}`}>
      <Icon name={kind === "agent" ? "hubot" : "terminal"} />
      <span class="title grow">{escapeInvisible(description)}</span>
      {startedAt && <span class="muted">{elapsed(now - Date.parse(startedAt))}</span>}
      <IconButton icon="stop-circle" label="Stop this task" onClick={() => post({ type: "stopTask", taskId })} />
    </div>
  );
}
