// A checkpoint that opens may still be half saved: each of its shards is a sound file, and a file with no checksums may
// be filled in after it got its size. These rules tell such states by the files' times.
import { basename } from "node:path";
import type { OpenedFile } from "../../native/checkpoint.js";

/** One state of a checkpoint's files. */
export interface State {
  /** The file that the path led to comes first. */
  files: [OpenedFile, ...OpenedFile[]];
  /** The inode of that file's folder. */
  folder: bigint | undefined;
  /** When this state was first seen, as `Date.now` gives it. */
  seenAt: number;
}

export interface Doubt {
  /** A message fragment. */
  reason: string;
  /** If the files are still the same at this time, they count as complete. */
  endsAt: number;
}

/** How long a writer may pause between two files. */
const SHORT_PAUSE_MS = 3000;
/** How long it may pause where the signs of an unfinished save are strong. */
const LONG_PAUSE_MS = 30_000;
/** The next shard may be written out of sight, under another name, and this slowly. */
const SLOWEST_BYTES_PER_MS = 100_000;
const SHARD_NAME = /-\d{5}-of-\d{5}/;

const contentKey = ({ inode, size, modified }: OpenedFile): string => `${inode} ${size} ${modified}`;
const fileKey = (file: OpenedFile): string => `${contentKey(file)} ${file.changed}`;

/** The key differs after any write to one of the files, and after a change of name, owner or mode. */
export function keyOf(files: readonly OpenedFile[]): string {
  return files.map(fileKey).join();
}

function lastChange({ files }: State): number {
  return files.reduce((latest, { changed }) => Math.max(latest, Number(changed) / 1e6), 0);
}

/** The files' own times count too, so that a state which is old already need not be waited for. */
function afterPause(state: State, pauseMs: number, reason: string): Doubt {
  return { reason, endsAt: Math.min(lastChange(state), state.seenAt) + pauseMs };
}

/** GGUF's splits have no index, and the path leads to the first of them. */
function rolesOf({ files }: State): { index: OpenedFile | undefined; shards: OpenedFile[] } {
  const index = SHARD_NAME.test(basename(files[0].path)) ? undefined : files[0];
  const shards = files.filter((file) => file !== index);
  return { index, shards: shards.toSorted((a, b) => a.path.length - b.path.length || (a.path < b.path ? -1 : 1)) };
}

/** Whether the times are those that one pass of a writer leaves: the index last, or else the shards in their order. */
function isOnePass(state: State): boolean {
  const { index, shards } = rolesOf(state);
  const times = shards.map((shard) => shard.modified);
  if (index && times.every((time) => time < index.modified)) return true;
  const isIndexOutside = !index || index.modified <= times[0]! || index.modified >= times.at(-1)!;
  return isIndexOutside && times.every((time, at) => at === 0 || times[at - 1]! <= time);
}

function doubtAboutShards(state: State, last: State | undefined): Doubt | undefined {
  const { index, shards } = rolesOf(state);
  const writingMs = shards.reduce((most, { size }) => Math.max(most, Number(size)), 0) / SLOWEST_BYTES_PER_MS;
  const doubt = (pauseMs: number, reason: string): Doubt => afterPause(state, pauseMs + writingMs, reason);
  // Two folders, such as snapshots in a hub cache, may rightly have some shards in common.
  const before = last && last.folder === state.folder ? last.files : [];
  const oldContents = new Set(before.map(contentKey));
  const kept = shards.filter((shard) => oldContents.has(contentKey(shard)));

  if (kept.length === shards.length) {
    const oldFiles = new Set(before.map(fileKey));
    // A copy in place may put the old times back.
    const isUntouched = shards.every((shard) => oldFiles.has(fileKey(shard)));
    return isUntouched ? undefined : doubt(SHORT_PAUSE_MS, "its shards may be being rewritten");
  }
  if (kept.length > 0) {
    const reason = `${kept[0]!.path} is still of the last version, while other shards are new`;
    const isListedAnew =
      index && !oldContents.has(contentKey(index)) && shards.every((shard) => shard.changed <= index.changed);
    return isListedAnew ? doubt(SHORT_PAUSE_MS, reason) : { reason, endsAt: Infinity };
  }
  if (isOnePass(state)) return undefined;
  // A copy of a folder may come in any order, but a writer that kept the order last time is in the middle of a save.
  const keepsOrder = before.length > 1 && isOnePass(last!);
  return doubt(
    keepsOrder ? LONG_PAUSE_MS : SHORT_PAUSE_MS,
    "the times of its shards suggest that they are of two saves",
  );
}

/**
 * Why `state` may not be a whole version, if there is a reason. `last` is the state of the last version. `isVerified`
 * says that loading would find a half-written tensor by its checksum.
 */
export function doubtAbout(state: State, last: State | undefined, isVerified: boolean): Doubt | undefined {
  const { files } = state;
  const doubts = files.length > 1 ? [doubtAboutShards(state, last)] : [];
  const written = isVerified ? undefined : files.find((file) => file.hasWriter);
  if (written) doubts.push(afterPause(state, LONG_PAUSE_MS, `${written.path} is still open for writing`));
  // While a folder's checkpoint is deleted and made again, the folder may lead to an older one.
  if (last && files[0].path !== last.files[0].path && lastChange(state) < lastChange(last)) {
    doubts.push({ reason: `${files[0].path} is older than the last version`, endsAt: state.seenAt + SHORT_PAUSE_MS });
  }
  return doubts.find((doubt) => doubt && doubt.endsAt > Date.now());
}
