// The sessions that have unreviewed hunks, so that they can be opened again after a reload.
// Each is an empty file, so two windows on one folder never overwrite each other's.
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export class RememberedSessions {
  constructor(
    private readonly folder: string,
    private readonly onError: (error: unknown) => void,
  ) {}

  list(): string[] {
    try {
      return readdirSync(this.folder).map(decodeURIComponent);
    } catch {
      return [];
    }
  }

  set(sessionId: string, hasHunks: boolean): void {
    const path = join(this.folder, encodeURIComponent(sessionId));
    try {
      if (!hasHunks) return void rmSync(path, { force: true });
      mkdirSync(this.folder, { recursive: true });
      writeFileSync(path, "");
    } catch (error) {
      this.onError(error);
    }
  }
}
