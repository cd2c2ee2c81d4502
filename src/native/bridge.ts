/** Names the native end of the connection to one worker. */
export type LinkId = number;

/** A frame's tensors, by ids that must each be adopted or released; or the error that a bad record calls for. */
export type ReceivedTensors = number[] | Error | undefined;

/** A socket that is connected to a server, and the kernel's word on who that is. */
export interface Dialled {
  fd: number;
  pid: number;
  uid: number;
}

/** The addon's functions for talking to workers. The caller owns each descriptor that one returns. */
export interface BridgeAddon {
  /** The link, and the descriptor of the worker's end. */
  openLink(): [LinkId, number];
  /** Until `supervise`, takes the next child of this thread for the worker, in case the thread is terminated first. */
  expectChild(link: LinkId): void;
  /** Has the process ended together with this thread. 0 undoes that. */
  supervise(link: LinkId, pid: number): void;
  /** Frees all that the worker held. Its process must have ended, unless the link is independent. */
  closeLink(link: LinkId): void;
  /** Whether the worker has shut down, and its process stays only for device memory that it has lent. */
  isLingering(link: LinkId): boolean;
  /** Whether this process holds device memory from the worker that would end with its maker. */
  borrowsExportedMemory(link: LinkId): boolean;
  /** For an exiting thread. Whether the process has ended, in which case its group is killed and its holds are freed. */
  reapWorker(link: LinkId): boolean;
  /**
   * If this thread is terminated, the worker gets `limit` milliseconds to end, while each of its pipes is forwarded to
   * a descriptor, or dropped for -1. A kill is announced by `notice`, unless that is empty, and the report's last line.
   */
  prepareForTermination(
    link: LinkId,
    limit: number,
    notice: string,
    unknownWork: string,
    ...pipes: [stdout: number, stdoutTarget: number, stderr: number, stderrTarget: number, report: number]
  ): void;

  /** One figure of a status tensor. Its `data` would do, but not on a runtime that forbids external buffers. */
  statusRead(status: number, index: number): number;
  statusWrite(status: number, index: number, value: number): void;

  /** Holds the tensors for the worker, so the frame must then be sent. One that is not shared is copied. */
  packFrame(link: LinkId, tensors: readonly number[] | undefined, body: Buffer): Buffer;
  /** Throws when the frame does not even say where its body is. */
  unpackFrame(link: LinkId, frame: Buffer): ReceivedTensors;

  /** A copy of at most `limit` bytes, as flat uint8 blocks that must each be released, and records that view them. */
  packCopiedTensors(tensors: readonly number[], limit: number): { blocks: number[]; sizes: number[]; records: Buffer };
  /** Copies `chunk` into a flat uint8 block, and then detaches it. */
  fillBlock(block: number, offset: number, chunk: Buffer): void;
  /** The views that the records describe. It counts each block as a copy, and leaves it to the caller to release. */
  unpackCopiedTensors(blocks: readonly number[], records: Buffer): number[];

  /** Gives the link a ring. Returns this side's bell, and then the three descriptors that the worker needs. */
  openRing(link: LinkId): [number, ...number[]];
  /** Like `packFrame`, and sends it. What does not fit goes during later calls of the functions below. */
  ringSend(link: LinkId, tensors: readonly number[] | undefined, body: Buffer): void;
  /**
   * False when no whole frame has come; an error when one has, with a bad record. `inbox` gets four float64s: the size
   * of the body, the first of the tensors' consecutive ids, their count, and 1 if more input waits. Then comes the body.
   */
  ringReceive(link: LinkId, inbox: Buffer, maySpin: boolean): boolean | Error;
  /** The body of the last frame, where it was too large for the inbox. */
  ringBody(link: LinkId): Buffer;
  /** Asks for the bell. False when there is something to do already. */
  ringSleep(link: LinkId): boolean;

  /** Connects to an abstract socket. `"busy"` means that its queue is full. */
  dial(address: string): Dialled | "absent" | "busy";
  /** Sends copies of them with one byte. False when the other end has closed. */
  sendDescriptors(socket: number, descriptors: readonly number[]): boolean;
  /** For a peer that is not our child. Once closed, such a link lasts until neither side has a block of the other's. */
  markIndependent(link: LinkId, pid: number): void;

  /** The read end and the write end. */
  openPipe(): [number, number];
  /** Two Unix stream sockets that are connected to each other. */
  openSockets(): [number, number];
  hasInput(first: number, second: number): boolean;
  closeDescriptor(fd: number): void;
}
