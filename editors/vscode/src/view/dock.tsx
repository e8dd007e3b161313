// The area above the prompt box: the to-do list, a running compaction, tasks, queued messages and the review.
import type { Todo } from "../shared/protocol";
import type { State } from "../shared/state";
import { Fold, Icon, IconButton } from "./controls";
import { post } from "./host";
import { ChangedFiles, Redo } from "./review";
import { Task } from "./tasks";

const MARKS = { pending: "circle-large-outline", in_progress: "arrow-circle-right", completed: "pass-filled" };

export function Dock({ state: { status, changedFiles, redoLabel } }: { state: State }) {
  const { todos, compaction, tasks, queued } = status;
  return (
    <div class="dock">
      {todos.length > 0 && <Todos todos={todos} />}
      {compaction && (
        <div class="compaction">
          <div class="line">
            <Icon name="fold" />
            <span class="title grow">
              Compacting <span class="muted">{compaction.message}</span>
            </span>
            <IconButton icon="close" label="Cancel the compaction" onClick={() => post({ type: "cancelCompaction" })} />
          </div>
          <progress max={100} value={compaction.percentage} aria-label="Compaction" />
        </div>
      )}
      {tasks.map((task) => (
        <Task key={task.taskId} task={task} />
      ))}
      {queued.map(({ pendingInputId, text }) => (
        <div key={pendingInputId} class="queued line">
          <span class="muted">Queued</span>
          <span class="title grow" title={text.slice(0, 1000)}>
            {text.slice(0, 1000)}
          </span>
          <IconButton icon="close" label="Withdraw" onClick={() => post({ type: "withdraw", pendingInputId })} />
        </div>
      ))}
      {changedFiles.length > 0 && <ChangedFiles files={changedFiles} />}
      {redoLabel && <Redo label={redoLabel} busy={status.running} />}
    </div>
  );
}

function Todos({ todos }: { todos: Todo[] }) {
  const done = todos.filter((todo) => todo.status === "completed").length;
  const summary = (
    <>
      <Icon name="checklist" />
      <span class="title grow">{todos.find((todo) => todo.status === "in_progress")?.content ?? "To-do list"}</span>
      <span class="muted">
        {done}/{todos.length}
      </span>
    </>
  );
  return (
    <Fold class="todos" summary={summary}>
      {() => (
        <ul>
          {todos.map(({ content, status }, index) => (
            <li key={index} class={status} title={status.replace("_", " ")}>
              <Icon name={MARKS[status]} />
              <span>{content}</span>
            </li>
          ))}
        </ul>
      )}
    </Fold>
  );
}
