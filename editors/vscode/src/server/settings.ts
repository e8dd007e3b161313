// The user's own settings. The server trusts what an editor sends, so a workspace's values are never read.
import { ConfigurationTarget, workspace } from "vscode";
import manifest from "../../package.json";

const SERVER_KEYS = Object.keys(manifest.contributes.configuration.properties)
  .map((key) => key.slice("zagent.".length))
  .filter((key) => !key.startsWith("server."));

export function userSetting<T>(key: string): T | undefined {
  return workspace.getConfiguration("zagent").inspect<T>(key)?.globalValue;
}

export async function setUserSetting(key: string, value: unknown): Promise<void> {
  await workspace.getConfiguration("zagent").update(key, value, ConfigurationTarget.Global);
}

/** Only what the user has set, so that a default here does not override config.toml. */
export function serverSettings(): Record<string, unknown> {
  const given = SERVER_KEYS.map((key) => [key, userSetting(key)]);
  return Object.fromEntries(given.filter(([, value]) => value !== undefined && value !== ""));
}
