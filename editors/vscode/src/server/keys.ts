// Stores API keys in SecretStorage. They reach the server in its environment, never in a setting or a message.
import type { SecretStorage } from "vscode";

const SECRET = "keys";

export class Keys {
  constructor(private readonly secrets: SecretStorage) {}

  /** By the name of their environment variable. */
  async all(): Promise<Record<string, string>> {
    return JSON.parse((await this.secrets.get(SECRET)) ?? "{}");
  }

  async set(variable: string, key: string | undefined): Promise<void> {
    await this.secrets.store(SECRET, JSON.stringify({ ...(await this.all()), [variable]: key }));
  }
}
