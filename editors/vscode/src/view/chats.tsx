// The strip above the conversation: the other chats that run, wait, or have finished unseen.
import type { SessionActivity } from "../shared/protocol";
import { chatIcon } from "../shared/text";
import { Icon, IconButton } from "./controls";
import { post } from "./host";

export function OtherChats({ chats }: { chats: SessionActivity[] }) {
  if (!chats.length) return null;
  return (
    <nav class="chats" aria-label="Other chats">
      {chats.map((chat) => (
        <Chat key={chat.sessionId} chat={chat} />
      ))}
    </nav>
  );
}

function Chat({ chat }: { chat: SessionActivity }) {
  const { sessionId, title, state, label, taskCount } = chat;
  return (
    <div class={`line ${state}`}>
      <button type="button" class="summary" title={title} onClick={() => post({ type: "openChat", sessionId })}>
        <Icon name={chatIcon(chat)} />
        <span class="title grow">{title}</span>
        <span class="muted word">{label}</span>
      </button>
      {state === "idle" ? (
        <IconButton
          icon="close"
          label={taskCount ? "Close this chat and stop its tasks" : "Close this chat"}
          onClick={() => post({ type: "closeChat", sessionId })}
        />
      ) : (
        <IconButton icon="stop-circle" label="Stop this chat" onClick={() => post({ type: "stopChat", sessionId })} />
      )}
    </div>
  );
}
