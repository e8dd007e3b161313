// Stores API keys in SecretStorage. They reach the server in its environment, never in a setting or a message.
import type { SecretStorage } from "vscode";

const SECRET = "keys";

export class Keys {
  /** Keys that the set-up is trying out. They replace the stored ones only when it is completed. */
  private trial: Record<string, string> = {};

  constructor(private readonly secrets: SecretStorage) {}

  /** By the name of their environment variable. */
  async all(): Promise<Record<string, string>> {
    return { ...JSON.parse((await this.secrets.get(SECRET)) ?? "{}"), ...this.trial };
  }

  async set(variable: string, key: string | undefined): Promise<void> {
    await this.secrets.store(SECRET, JSON.stringify({ ...(await this.all()), [variable]: key }));
  }

  tryOut(variable: string, key: string): void {
    this.trial[variable] = key;
  }

  /** Stores the keys on trial, or drops them. Returns whether any was dropped. */
  async endTrial(keep: boolean): Promise<boolean> {
    const tried = Object.entries(this.trial);
    if (keep) for (const [variable, key] of tried) await this.set(variable, key);
    this.trial = {};
    return !keep && tried.length > 0;
  }
}
