/** Names the addon's connection to one worker. */
export type ConnectionId = number;
/** Names a pipe whose two ends the addon owns. */
export type PipeId = number;

/** A frame's tensors, by ids that must each be adopted or released; or the error that a bad record calls for. */
export type ReceivedTensors = number[] | Error | undefined;

/** A process of another user that holds a name. It has been sent nothing. */
export interface OtherUsersServer {
  pid: number;
  otherUser: string;
}

export type StandardStream = "stdout" | "stderr";

/**
 * The addon's functions for talking to workers. The addon owns every descriptor, and closes those that are left when the
 * thread ends. Where Node needs one, a callback gets its number, to pass straight on.
 */
export interface BridgeAddon {
  /** Whether a server can have this name. It must have no lone surrogate. */
  isServerName(name: string): boolean;
  /** The names that this user's processes serve, in order, except very long ones. */
  servedNames(): string[];

  pairConnection(): ConnectionId;
  dialConnection(name: string): { id: ConnectionId; pid: number } | OtherUsersServer | "absent" | "busy";
  /** Returns what `open` returns: a stream that owns `fd`, and gets bytes when the ring or the reports have news. */
  openWakeStream<Stream>(connection: ConnectionId, open: (fd: number) => Stream): Stream;
  offerChannels(connection: ConnectionId): void;
  /** Never blocks. What does not fit is sent in the background. */
  sendControl(connection: ConnectionId, body: Buffer): void;
  /** Whether `readReports` has something new to tell. It makes no system call. */
  hasNewReports(connection: ConnectionId): boolean;
  /** The worker's first report, the latest one after that, and whether either side has hung up. */
  readReports(connection: ConnectionId): { greeting?: string; latest?: string; hasEnded: boolean };
  hangUp(connection: ConnectionId): void;
  /** Frees all that a spawned worker held. A server's link lasts until neither side has a block of the other's. */
  closeConnection(connection: ConnectionId): void;

  runningCall(connection: ConnectionId): number;
  lastStartedCall(connection: ConnectionId): number;
  /** Recalls the calls that were sent ahead, up to the id `last`. Returns the highest id that was no longer there to recall. */
  recallCalls(connection: ConnectionId, last: number): number;
  countCancel(connection: ConnectionId): void;

  /**
   * Calls `start`, which starts a process that inherits the three descriptors, and then closes them here. The process
   * ends with this thread, even if the thread is terminated inside `start`.
   */
  startWorkerProcess<Child extends { pid?: number | undefined }>(
    connection: ConnectionId,
    stdout: PipeId,
    stderr: PipeId,
    start: (stdout: number, stderr: number, controlSocket: number) => Child,
  ): Child;
  /**
   * Sends a template process the worker's control socket and the write ends of the three pipes, and closes them here. The
   * template must have read the previous request. `life` ends when the forked process does.
   */
  requestFork(template: ConnectionId, connection: ConnectionId, stdout: PipeId, stderr: PipeId, life: PipeId): void;
  /** Gives the id of the process that a template has forked. That process then ends with this thread. */
  adoptWorkerProcess(connection: ConnectionId, pid: number): void;
  /** Has the handler of SIGTERM that this process has now also tell the workers of each such signal. */
  followSigtermHandler(): void;
  /** Kills the worker's process and its descendants, unless the process has been reaped here or forgotten. */
  killWorker(connection: ConnectionId): void;
  /** For an exiting thread. Whether the process has ended, in which case its descendants are killed. */
  reapWorker(connection: ConnectionId): boolean;
  /** For a process that Node has reaped, whose id may soon be another's. */
  forgetWorkerProcess(connection: ConnectionId): void;
  /**
   * If this thread is terminated, the worker gets `limit` milliseconds to end, while each of its pipes is forwarded to
   * its target, if it has one. A kill is announced by `notice`, unless that is empty, and by what was left unfinished.
   */
  prepareForTermination(
    connection: ConnectionId,
    limit: number,
    notice: string,
    unknownWork: string,
    ...outputs: [PipeId, StandardStream | undefined, PipeId, StandardStream | undefined]
  ): void;
  /** Whether the worker has shut down, and its process stays only for device memory that it has lent. */
  isLingering(connection: ConnectionId): boolean;
  /** Whether the worker still has a view of the memory of a tensor that it was sent. */
  lendsTensor(connection: ConnectionId, tensor: number): boolean;
  /** Whether this process holds device memory from the worker that would end with its maker. */
  borrowsExportedMemory(connection: ConnectionId): boolean;

  /** Holds the tensors for the worker, so the frame must then be sent. One that is not shared is copied. */
  packFrame(connection: ConnectionId, tensors: readonly number[] | undefined, body: Buffer): Buffer;
  /** Throws when the frame does not even say where its body is. */
  unpackFrame(connection: ConnectionId, frame: Buffer): ReceivedTensors;

  /** May wake a sleeping worker, for a frame that is about to be made. */
  ringExpectFrame(connection: ConnectionId): void;
  /** Like `packFrame`, and sends the frame. What does not fit goes during later calls of the functions below. */
  ringSend(connection: ConnectionId, tensors: readonly number[] | undefined, body: Buffer): void;
  /**
   * False when no whole frame has come; an error when one has, with a bad record. `receiveBuffer` gets four float64s: the size
   * of the body, the first of the tensors' consecutive ids, their count, and 1 if more input waits. Then comes the body.
   */
  ringReceive(connection: ConnectionId, receiveBuffer: Buffer, maySpin: boolean): boolean | Error;
  /** The body of the last frame, where it was too large for the receive buffer. */
  ringBody(connection: ConnectionId): Buffer;
  /** Asks the worker for a wake signal. False when there is something to do already. */
  ringSleep(connection: ConnectionId): boolean;

  /** A copy of at most `limit` bytes, as flat uint8 blocks that must each be released, and records that view them. */
  packCopiedTensors(tensors: readonly number[], limit: number): { blocks: number[]; sizes: number[]; records: Buffer };
  /** Copies `chunk` into a flat uint8 block, and then detaches it. */
  fillBlock(block: number, offset: number, chunk: Buffer): void;
  /** The views that the records describe. It counts each block as a copy, and leaves it to the caller to release. */
  unpackCopiedTensors(blocks: readonly number[], records: Buffer): number[];

  openPipe(writerBlocks: boolean): PipeId;
  /** Returns what `open` returns: a stream that owns `fd`, a copy of the pipe's read end. */
  openPipeStream<Stream>(pipe: PipeId, open: (fd: number) => Stream): Stream;
  /** The write end, for `writeSync` in a thread that ends before the pipe is closed. */
  pipeWriterForThread(pipe: PipeId): number;
  /** Reads what the pipe has into `buffer`, without waiting, and returns how many bytes that was. */
  readPipe(pipe: PipeId, buffer: Buffer): number;
  hasInput(first: PipeId, second: PipeId): boolean;
  closePipe(pipe: PipeId): void;
  /**
   * Throws `ERR_SYSTEM` unless some descriptors are free. Without them, execa leaves an error event that nobody can
   * listen to, and ZeroMQ aborts or never connects.
   */
  checkSpareDescriptors(): void;
}
