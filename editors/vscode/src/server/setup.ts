// Walks the user through choosing a provider, a key and a model, and keeps the choice in their settings.
import { createHash } from "node:crypto";
import { type QuickPickItem, window } from "vscode";
import type { Keys } from "./keys";
import providers from "./providers.json";
import type { Server } from "./server";
import { setUserSetting, userSetting } from "./settings";

type ModelTables = Record<string, { base_url?: string; api_key_env?: string }>;

const STEP = { title: "Set up a model", ignoreFocusOut: true };

const modelTables = () => userSetting<ModelTables>("models") ?? {};

/** Whose key a variable holds, in words that the user knows. */
function ownerOf(variable: string): string {
  const address = Object.values(modelTables()).find((table) => table.api_key_env === variable)?.base_url;
  if (address && URL.canParse(address)) return new URL(address).host;
  return providers.find(({ key }) => key === variable)?.title ?? "a server that is no longer set up";
}

/** The model set-up wizard. */
export class ModelSetup {
  constructor(
    private readonly server: Server,
    private readonly keys: Keys,
  ) {}

  /** Returns the new default model, or nothing if the user cancelled. */
  async run(): Promise<string | undefined> {
    await this.server.ready();
    const items = [
      ...providers.map((provider) => ({
        label: provider.title,
        description: provider.key ? "" : "on this machine",
        provider,
      })),
      { label: "Another server", description: "any OpenAI-compatible address", provider: undefined },
    ];
    const choice = await window.showQuickPick(items, { ...STEP, placeHolder: "Where does the model run?" });
    if (!choice) return;
    let model: string | undefined;
    try {
      model = await (choice.provider ? this.fromProvider(choice.provider) : this.fromAddress());
    } finally {
      if (await this.keys.endTrial(Boolean(model))) await this.server.restart();
    }
    if (model) await setUserSetting("model", model);
    await this.server.sendSettings();
    return model;
  }

  /** Asks for that model's key alone. False if it is not a model whose key the extension keeps. */
  async replaceKey(model: string): Promise<boolean> {
    const variable =
      modelTables()[model]?.api_key_env ?? providers.find(({ name }) => model.startsWith(`${name}/`))?.key;
    if (!variable) return false;
    const key = await this.askForKey(variable, `The API key for ${ownerOf(variable)}.`, false);
    if (key) {
      await this.keys.set(variable, key);
      await this.server.restart();
    }
    return true;
  }

  async forgetKey(): Promise<void> {
    const items = Object.keys(await this.keys.all()).map((variable) => ({ label: ownerOf(variable), variable }));
    const choice = await window.showQuickPick(items, {
      placeHolder: items.length ? "The key to forget" : "No key is stored",
    });
    if (!choice) return;
    await this.keys.set(choice.variable, undefined);
    await this.server.restartIfStarted();
  }

  /** For a model that was set up by its address, all models at that address. */
  async siblings(model: string): Promise<string[]> {
    if (!modelTables()[model]?.base_url) return [];
    return (await this.server.request("zagent/model/list", { source: model })).models;
  }

  /** Sets up `name` with the address and the key of `model`. */
  async addSibling(model: string, name: string): Promise<void> {
    const { base_url, api_key_env } = modelTables()[model] ?? {};
    await setUserSetting("models", { ...modelTables(), [name]: { base_url, api_key_env } });
    await this.server.sendSettings();
  }

  private async fromProvider({ name, title, key }: (typeof providers)[number]): Promise<string | undefined> {
    if (key) {
      const typed = await this.askForKey(key, `The API key for ${title}.`, false);
      if (typed === undefined) return;
      if (typed) await this.tryKey(key, typed);
    }
    const model = await this.askForModel(`${name}/`);
    return model && `${name}/${model}`;
  }

  private async fromAddress(): Promise<string | undefined> {
    const typed = await window.showInputBox({
      ...STEP,
      prompt: "The server's base URL.",
      placeHolder: "https://HOST/v1",
      validateInput: (text) =>
        /^https?:/i.test(text.trim()) && URL.canParse(text) ? "" : "Write it like https://HOST/v1",
    });
    if (!typed) return;
    const { host, origin } = new URL(typed);
    // One variable for each origin, so that a key never goes to another server. The prefix keeps it from commands.
    const variable = `ZAGENT_KEY_${createHash("sha256").update(origin).digest("hex").slice(0, 8).toUpperCase()}`;
    const key = await this.askForKey(variable, `The API key for ${host}.`, true);
    if (key === undefined) return;
    const hasKey = key || (await this.keys.all())[variable];
    const table = { base_url: typed.trim(), ...(hasKey ? { api_key_env: variable } : {}) };
    const before = userSetting<ModelTables>("models");
    let name: string | undefined;
    try {
      await setUserSetting("models", { ...before, [host]: table });
      await (key ? this.tryKey(variable, key) : this.server.sendSettings());
      name = await this.askForModel(host);
    } finally {
      await setUserSetting("models", name ? { ...before, [name]: { ...before?.[name], ...table } } : before);
    }
    return name;
  }

  private async askForKey(variable: string, prompt: string, optional: boolean): Promise<string | undefined> {
    const known = Boolean((await this.keys.all())[variable] || process.env[variable]);
    const typed = await window.showInputBox({
      ...STEP,
      password: true,
      prompt: `${prompt} It is kept in VS Code's secret storage.`,
      placeHolder: known ? "Leave empty to keep the present key" : optional ? "Leave empty if it needs none" : "",
      validateInput: (text) => {
        if (!/^[ -~]*$/.test(text.trim())) return "That holds a character that no key has. Copy the key again.";
        return text.trim() || known || optional ? "" : "Paste the key.";
      },
    });
    return typed?.trim();
  }

  private async tryKey(variable: string, key: string): Promise<void> {
    this.keys.tryOut(variable, key);
    await this.server.restart();
    await this.server.ready();
  }

  private async askForModel(source: string): Promise<string | undefined> {
    const other: QuickPickItem = { label: "$(edit) Enter a name…", alwaysShow: true };
    const items = this.server.request("zagent/model/list", { source }).then(({ models }) => {
      if (!models.length) other.detail = "The server lists no models. Check that it runs, and that the key is right.";
      return [...models.map((label) => ({ label })), other];
    });
    const choice = await window.showQuickPick(items, {
      ...STEP,
      placeHolder: "Which model? It must be able to call tools.",
    });
    if (choice !== other) return choice?.label;
    return (await window.showInputBox({ ...STEP, prompt: "The model's name, as the server spells it." }))?.trim();
  }
}
