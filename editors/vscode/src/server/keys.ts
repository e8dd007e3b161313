// API keys. They rest in SecretStorage and reach the server in its environment, never in a setting or a message.
import type { SecretStorage } from "vscode";
import providers from "./providers.json";
import { userSetting } from "./settings";

const SECRET = "keys";

export type ModelTables = Record<string, { name?: string; base_url?: string; api_key_env?: string } | null>;

export class Keys {
  constructor(private readonly secrets: SecretStorage) {}

  /** By the name of their environment variable. */
  async all(): Promise<Record<string, string>> {
    return JSON.parse((await this.secrets.get(SECRET)) ?? "{}");
  }

  async set(variable: string, key: string | undefined): Promise<void> {
    await this.secrets.store(SECRET, JSON.stringify({ ...(await this.all()), [variable]: key }));
  }

  /** Only the variables that the server knows to be keys, since it keeps only those from the agent's commands. */
  async environment(): Promise<Record<string, string>> {
    const tables = Object.values(userSetting<ModelTables>("models") ?? {});
    const known = new Set([...providers.map((each) => each.key), ...tables.map((each) => each?.api_key_env)]);
    return Object.fromEntries(Object.entries(await this.all()).filter(([variable]) => known.has(variable)));
  }
}
