declare const brand: unique symbol;
export type SupplierBox = { readonly [brand]: "supplier" };
/** `indexOpen` empties it. */
export type FileBox = { readonly [brand]: "file" };

export interface OpenedFile {
  /** Names the file in messages. */
  name: string;
  size: number;
  /** Its first bytes, as many as came with the size. */
  start: Uint8Array;
}

/** The first file has the number 0, and each other the id of the request that opened it. */
export type SupplierMessage =
  | { kind: "open"; id: number; file: number; name: string }
  | { kind: "read"; id: number; file: number; offset: number; size: number }
  /** The request needs no answer any more. */
  | { kind: "withdraw"; id: number }
  /** The last message. No file is needed any more. */
  | { kind: "close" };

/** Lets JavaScript give jobs the bytes of a checkpoint's files. An answer to a withdrawn request is ignored. */
export interface SupplierAddon {
  /** A file in the core's own memory, which needs no supplier. */
  copyToFile(name: string, bytes: Uint8Array): FileBox;
  supplierCreate(
    first: OpenedFile,
    listener: (message: SupplierMessage) => void,
  ): { supplier: SupplierBox; file: FileBox };
  /** Copies the next bytes of a range. The last of them complete the request. */
  supplierWrite(supplier: SupplierBox, id: number, bytes: Uint8Array): void;
  supplierOpened(supplier: SupplierBox, id: number, file: OpenedFile): void;
  /** `errno` is positive, or 0 for none. */
  supplierFail(supplier: SupplierBox, id: number, code: string, message: string, errno: number): void;
}
