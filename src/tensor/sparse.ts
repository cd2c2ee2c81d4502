import { checkOptions, invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { DISPLAY, type MimeBundle } from "../mime.js";
import { addon } from "../native/addon.js";
import { type Attributes, Composite, descriptionOf } from "./composite.js";
import { tensor } from "./create.js";
import { displayComposite } from "./display.js";
import { type DType, dtypeInfo } from "./dtype.js";
import type { TensorData } from "./from-data.js";
import { toItem } from "./item-table.js";
import { checkAttributes, toPart, withParts } from "./parts.js";
import { checkShape } from "./shape.js";
import { adoptInScope, type Description, hostIdOf, idOf, Tensor } from "./tensor.js";

export type SparseLayout = "sparse_csr" | "sparse_coo";

interface SparseParts<D extends DType> {
  /** One for each stored element. A tensor is not copied. */
  values: Tensor<D> | TensorData;
  shape: readonly number[];
  attributes?: Attributes | undefined;
}

export interface CsrParts<D extends DType = DType> extends SparseParts<D> {
  /** The column of each value. */
  indices: Tensor | TensorData;
  /** Where each row starts among the values, and then their count. */
  indptr: Tensor | TensorData;
}

export interface CooParts<D extends DType = DType> extends SparseParts<D> {
  /** One row for each dim, and one column for each value. */
  coords: Tensor | TensorData;
}

type IndicesIn<Layout, Wanted> = Layout extends Wanted ? Tensor<"int64"> : undefined;

const constructing = Symbol("constructing");

/** Takes over the parts of a description that has been checked. */
export let toSparse: <D extends DType, L extends SparseLayout>(description: Description) => SparseTensor<D, L>;

/** A tensor that stores only some of its elements. Make one with `sparseCsr` or `sparseCoo`. */
export class SparseTensor<D extends DType = DType, L extends SparseLayout = SparseLayout> extends Composite<Tensor> {
  declare readonly layout: L;
  declare readonly dtype: D;
  declare readonly values: Tensor<D>;
  declare readonly indices: IndicesIn<L, "sparse_csr">;
  declare readonly indptr: IndicesIn<L, "sparse_csr">;
  declare readonly coords: IndicesIn<L, "sparse_coo">;

  static {
    toSparse = (description) => new SparseTensor(constructing, description);
  }

  private constructor(token: symbol, description: Description) {
    if (token !== constructing) {
      throw new TensorspanError("ERR_INVALID_ARGUMENT", "Make a SparseTensor with sparseCsr() or sparseCoo().");
    }
    super(description);
    const { layout, dtype, parts } = description;
    Object.assign(this, { layout, dtype }, Object.fromEntries(parts.map((part) => [part.role, part.tensor])));
    Object.freeze(this);
  }

  /** Every element, in new shared memory. Values at one position are summed, and the indices are checked again. */
  toDense(): Tensor<D> {
    return adoptInScope(addon.itemToDense(...toItem(descriptionOf(this), idOf)));
  }

  /** @internal */
  [DISPLAY](): MimeBundle {
    return displayComposite("SparseTensor", this, idOf);
  }
}

export function isSparseLayout(layout: string): layout is SparseLayout {
  return layout === "sparse_csr" || layout === "sparse_coo";
}

function toIndices(role: string, source: Tensor | TensorData): Tensor {
  if (source === undefined) throw invalidArgument(role, "a tensor or an array of integers", source);
  if (!(source instanceof Tensor)) return tensor(source, { dtype: "int64" });
  const { kind } = dtypeInfo(source.dtype);
  if (kind !== "signed" && kind !== "unsigned") throw invalidArgument(role, "integers", source.dtype, "ERR_DTYPE");
  return source.dtype === "int64" ? toPart(source) : source.astype("int64");
}

function build<D extends DType, L extends SparseLayout>(
  layout: L,
  given: SparseParts<D>,
  indices: Record<string, Tensor | TensorData>,
): SparseTensor<D, L> {
  const head = { layout, shape: checkShape(given.shape), attributes: checkAttributes("attributes", given.attributes) };
  for (const part of [given.values, ...Object.values(indices)]) if (part instanceof Tensor) hostIdOf(part);
  const values = toPart(given.values);
  return toSparse(
    withParts({ ...head, dtype: values.dtype }, (add) => {
      add("values", values);
      for (const [role, source] of Object.entries(indices)) add(role, toIndices(role, source));
    }),
  );
}

/**
 * A matrix in compressed sparse rows. Indices that are not int64 tensors are copied into some.
 *
 * @example
 * sparseCsr({ values: [5, 7], indices: [2, 0], indptr: [0, 1, 2], shape: [2, 3] }); // [[0, 0, 5], [7, 0, 0]]
 */
export function sparseCsr<D extends DType>(parts: CsrParts<D>): SparseTensor<D, "sparse_csr"> {
  checkOptions("the argument of sparseCsr", parts, ["values", "indices", "indptr", "shape", "attributes"]);
  return build("sparse_csr", parts, { indices: parts.indices, indptr: parts.indptr });
}

/**
 * A tensor of any rank, from its values and their coordinates, which may repeat and come in any order.
 *
 * @example
 * sparseCoo({ values: [5, 7], coords: [[0, 1], [2, 0]], shape: [2, 3] }); // [[0, 0, 5], [7, 0, 0]]
 */
export function sparseCoo<D extends DType>(parts: CooParts<D>): SparseTensor<D, "sparse_coo"> {
  checkOptions("the argument of sparseCoo", parts, ["values", "coords", "shape", "attributes"]);
  return build("sparse_coo", parts, { coords: parts.coords });
}
