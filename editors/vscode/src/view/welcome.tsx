// The screens shown instead of a conversation: first-run steps, start-up errors and the empty chat.
import type { ComponentChildren } from "preact";
import type { Phase } from "../shared/state";
import { Button, Icon } from "./controls";
import { run } from "./host";

function Step({ icon, title, children }: { icon: string; title: string; children?: ComponentChildren }) {
  return (
    <section class="welcome">
      <Icon name={icon} />
      <h1>{title}</h1>
      {children}
    </section>
  );
}

export function StartupScreen({ phase }: { phase: Phase }) {
  switch (phase.name) {
    case "untrusted":
      return (
        <Step icon="workspace-untrusted" title="This workspace is not trusted">
          <p>The agent reads this folder and runs commands in it, so it starts only in a workspace that you trust.</p>
          <Button primary onClick={run("trust")}>
            Manage Workspace Trust
          </Button>
        </Step>
      );
    case "noFolder":
      return (
        <Step icon="folder-opened" title="Open a folder">
          <p>The agent works on the files of a project.</p>
          <Button primary onClick={run("openFolder")}>
            Open Folder
          </Button>
        </Step>
      );
    case "missing":
      return (
        <Step icon="cloud-download" title="Install the zagent server">
          <p>
            It goes into a Python environment of its own, and its libraries are downloaded. It needs uv, or Python 3.11
            or later.
          </p>
          <Button primary onClick={run("install")}>
            Install
          </Button>
          <button type="button" class="quiet" onClick={run("openSettings")}>
            Use a server that I have
          </button>
        </Step>
      );
    case "installing":
      return (
        <Step icon="loading codicon-modifier-spin" title="Installing the server">
          <p class="title">{phase.detail}</p>
        </Step>
      );
    case "failed":
      return (
        <Step icon="error" title="The server is not running">
          <p class="plain" role="alert">
            {phase.detail}
          </p>
          <div class="buttons">
            <Button primary onClick={run("restart")}>
              Try again
            </Button>
            <Button onClick={run("showLog")}>Show the log</Button>
            <Button onClick={run("openSettings")}>Settings</Button>
          </div>
          <button type="button" class="quiet" onClick={run("install")}>
            Install the server afresh
          </button>
        </Step>
      );
    default:
      return <Step icon="loading codicon-modifier-spin" title="Starting" />;
  }
}

export function Welcome({ needsModel }: { needsModel: boolean }) {
  if (needsModel) {
    return (
      <Step icon="plug" title="Choose a model">
        <p>Use a hosted provider with your own key, or a model that runs on this machine.</p>
        <Button primary onClick={run("setUpModel")}>
          Set up a model
        </Button>
      </Step>
    );
  }
  return (
    <Step icon="comment-discussion" title="What shall we work on?">
      <p>The agent sees your unsaved text, edits through the editor, and each turn can be undone.</p>
      <p>
        <kbd>@</kbd> attaches a file, <kbd>/</kbd> lists the commands, and <kbd>!</kbd> runs one in your shell.
      </p>
      <button type="button" class="quiet" onClick={run("sessions")}>
        <Icon name="history" /> Resume a past chat
      </button>
    </Step>
  );
}
