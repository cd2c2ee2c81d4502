export interface MemoryStats {
  /** Tensors of this thread that are neither disposed nor collected. Each view counts. */
  liveTensors: number;
  /** Bytes of shared memory that this process keeps alive. */
  liveBytes: number;
  /** Bytes that are free, and kept for reuse. */
  pooledBytes: number;
  /** The same two figures for the memory of all GPUs. */
  liveDeviceBytes: number;
  pooledDeviceBytes: number;
  /** Byte-for-byte copies of tensor data so far, and their total size. */
  copies: number;
  copiedBytes: number;
  /** Shared-memory segments that are mapped now, and that this process has ever created. */
  segments: number;
  segmentsCreated: number;
}
