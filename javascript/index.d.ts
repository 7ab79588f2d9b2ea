/** The array that holds each dtype. A complex element is two numbers: real, imaginary. */
export interface DataOf {
  bool: Uint8Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  float16: Float32Array;
  bfloat16: Float32Array;
  float32: Float32Array;
  float64: Float64Array;
  complex64: Float32Array;
  complex128: Float64Array;
  string: string[];
}
export type DType = keyof DataOf;
export type NumberDType = Exclude<DType, "string">;

/** The elements are in row-major order. Testing `dtype` narrows the type of `data`. */
export type Tensor<D extends DType = DType> = {
  [Each in D]: { dtype: Each; shape: number[]; data: DataOf[Each] };
}[D];
export type Tensors = Record<string, Tensor>;

export type TypedArray = ArrayBufferView & ArrayLike<number | bigint>;
export type Values = number | bigint | boolean | string | TypedArray | readonly Values[];
export interface TensorInput {
  data: Values;
  dtype?: DType;
  shape?: readonly number[];
  /** Lets a bool, 64-bit or complex128 tensor take the other operand's dtype, as a list does. */
  untyped?: boolean;
}
/** A Blob is a file, which is sent as it is. */
export type Input = Values | TensorInput | Blob;
export type Inputs = Readonly<Record<string, Input>>;

/** An op's tensors and parameters. `null` and `undefined` leave a field out. */
export type Fields = Readonly<Record<string, Input | readonly Input[] | string | null | undefined>>;
export interface Step {
  id: string;
  op: string;
  [field: string]: Input | string | readonly (Input | string)[] | null | undefined;
}

/** The ops that have several results, and the names of those. */
export interface ResultNames {
  eig: "eigenvalues" | "eigenvectors";
  eigh: "eigenvalues" | "eigenvectors";
  histogram: "counts" | "edges";
  lstsq: "solution" | "residuals" | "rank" | "singular_values";
  qr: "Q" | "R";
  slogdet: "sign" | "logabsdet";
  svd: "U" | "S" | "Vh";
  top_k: "values" | "indices";
  unique_all: "values" | "indices" | "inverse_indices" | "counts";
  unique_counts: "values" | "counts";
  unique_inverse: "values" | "inverse_indices";
}
export type ResultOf<Op extends string> = string extends Op
  ? Tensor | Tensors
  : Op extends keyof ResultNames
    ? Record<ResultNames[Op], Tensor>
    : Tensor;

/** Whatever depends on data is null: a length, or both the dtype and the shape. */
export interface PlannedTensor {
  dtype: DType | null;
  shape: (number | null)[] | null;
}
export interface Plan {
  tensors: Record<string, PlannedTensor>;
  /** For a program: by the number of a line, the tensors that it gives. */
  lines?: Record<string, Record<string, PlannedTensor>> | null;
  /** It is null if data decides which steps run. */
  peak_bytes: number | null;
  /** With `explain`: what will run, as text for people. */
  explanation?: string;
}
export interface TensorSpec {
  dtype: DType;
  shape: readonly number[];
}
export type PlanInputs = Readonly<Record<string, Input | TensorSpec>>;

export interface ClientOptions {
  apiKey?: string;
  /** The longest that one attempt may take. The default is 120,000; `Infinity` is no limit. */
  timeoutMs?: number;
  /** Attempts after the first. The default is 4. */
  retries?: number;
  headers?: Record<string, string>;
  fetch?: (url: string, request: RequestInit) => Promise<Response>;
}
export interface CallOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
}
export interface RecipeOptions extends CallOptions {
  /** The names to return. Left out, the last statement or step decides. */
  outputs?: readonly string[];
}
export interface ProgramOptions extends RecipeOptions {
  /** Seeds the random numbers that the program does not seed itself. */
  seed?: number | bigint;
}
export interface PlanOptions extends RecipeOptions {
  /** Plans a run on this stored entry, with its tensors in scope. */
  entry?: string;
  /** Adds an `explanation` to the plan. */
  explain?: boolean;
}

export interface EntrySummary {
  name: string;
  size_bytes: number;
  modified: string;
}
export interface Entry {
  name: string;
  version: string;
  size_bytes: number;
  tensors: Record<string, TensorSpec>;
  program: string | null;
  /** It counts the entry's programs from 1. */
  program_number: number | null;
  has_example: boolean;
  /** The names that its program needs from a caller. */
  inputs: string[];
  /** They are null unless it is a table. */
  key: string | null;
  columns: string[] | null;
}
export interface RowChanges {
  /** The key and other columns of the rows to insert or update. */
  upsert?: Inputs | null;
  /** The keys of the rows to delete. */
  delete?: Input | null;
}
export interface RowsChanged extends Entry {
  inserted: number;
  updated: number;
  deleted: number;
}
export interface Updated extends Entry {
  outputs: Tensors;
}
export interface EntryOptions extends CallOptions {
  /** Go on only if the entry is at this version, or with "*", if it exists. */
  ifMatch?: string;
  /** With "*", go on only if there is no such entry. */
  ifNoneMatch?: string;
}
/** The entry keeps what is left out, and `null` removes it. */
export interface PutOptions extends EntryOptions {
  program?: string | null;
  /** Makes it a table, whose rows this tensor of distinct integers or strings names. */
  key?: string | null;
  /** The tensors that have a row for each key. By default all of them do. */
  columns?: readonly string[] | null;
  /** Inputs on which the program must run before any put goes through. */
  example?: Inputs | null;
}
export interface ReleaseOptions extends EntryOptions, Pick<PutOptions, "example"> {
  /** Go on only if the entry's program has this number or, with 0 or null, if it has none. */
  ifNumber?: number | null;
}
export interface Release {
  number: number;
  program: string;
  time: string | null;
}
export interface EvaluateOptions extends EntryOptions, ProgramOptions {
  /** Left out, the entry's own program runs. */
  program?: string | null;
}
export interface UpdateOptions extends EntryOptions, ProgramOptions {
  /** Further names to store, and stored tensors that may change their dtype. */
  save?: readonly string[];
}

export interface Store {
  /** Creates an entry, or replaces its tensors. A Blob is a file that holds them. */
  put(name: string, tensors: Inputs | Blob, options?: PutOptions): Promise<Entry>;
  /** Sets an entry's program, and keeps its tensors. */
  putProgram(name: string, program: string | null, options?: ReleaseOptions): Promise<Entry>;
  /** The entry's last 20 programs, newest first. */
  programs(name: string, options?: CallOptions): Promise<Release[]>;
  /** Stores an earlier program again, under a new number. */
  rollBack(name: string, number: number, options?: ReleaseOptions): Promise<Entry>;
  /** Creates or replaces an entry as a copy of `source`, with no upload. */
  copyFrom(name: string, source: string, options?: EntryOptions): Promise<Entry>;
  /** Changes a table's rows in one write. */
  rows(name: string, changes: RowChanges, options?: EntryOptions): Promise<RowsChanged>;
  get(name: string, options?: Omit<EntryOptions, "ifNoneMatch">): Promise<Tensors>;
  describe(name: string, options?: CallOptions): Promise<Entry>;
  list(options?: CallOptions): Promise<EntrySummary[]>;
  delete(name: string, options?: EntryOptions): Promise<void>;
  /** Runs the entry's program, or the one in the options, with the entry's tensors in scope. */
  evaluate(name: string, inputs?: Inputs, options?: EvaluateOptions): Promise<Tensors>;
  /** Runs a program, and stores the entry's tensors that it changed. */
  update(name: string, program: string, inputs?: Inputs, options?: UpdateOptions): Promise<Updated>;
}

export class Tensorwire {
  readonly store: Store;
  constructor(url?: string | URL, options?: ClientOptions);
  /** Runs one op. It gives a tensor, or an object of them if the op has several results. */
  run<Op extends string>(op: Op, fields?: Fields, options?: CallOptions): Promise<ResultOf<Op>>;
  /** Runs NumPy code. */
  evaluate(program: string, inputs?: Inputs, options?: ProgramOptions): Promise<Tensors>;
  /** Runs several ops in one request. The steps may be JSON text. */
  pipeline(
    inputs: Inputs,
    steps: readonly Step[] | string,
    options?: RecipeOptions,
  ): Promise<Tensors>;
  /** Gives the dtypes and shapes of a program, of steps or, with `null`, of the entry's program. */
  plan(
    recipe: string | readonly Step[] | null,
    inputs?: PlanInputs,
    options?: PlanOptions,
  ): Promise<Plan>;
  /** Each op's inputs, parameters and example, as `GET /v1/ops` gives them. */
  catalog(options?: CallOptions): Promise<{ ops: Record<string, any>[] }>;
}

export class TensorwireError extends Error {
  private constructor();
  /** Branch on this. */
  code: string;
  /** Show this to people. */
  detail: string;
  /** The JSON pointer of the field at fault. */
  pointer: string | null;
  /** The values involved, such as `line` and `column`. */
  context: Record<string, unknown>;
  /** The lines that a program printed before it failed. */
  messages: string[];
  /** The HTTP status, if there was a reply. */
  status: number | null;
  requestId: string | null;
}

/** The lines that a program printed, given the outputs that its call returned. */
export function messagesOf(outputs: Tensors): string[];

/** The tensors in the bytes of a safetensors file. */
export function readSafetensors(file: ArrayBuffer | Uint8Array): Tensors;
