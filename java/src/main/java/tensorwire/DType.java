package tensorwire;

import java.util.Locale;

/**
 * The type of a tensor's elements, and the Java array that holds them. Unsigned integers and 16-bit
 * floats are held as their bits. A complex element is two numbers: real, then imaginary.
 */
public enum DType {
  BOOL("BOOL", boolean.class, 1),
  INT8("I8", byte.class, 1),
  INT16("I16", short.class, 2),
  INT32("I32", int.class, 4),
  INT64("I64", long.class, 8),
  UINT8("U8", byte.class, 1),
  UINT16("U16", short.class, 2),
  UINT32("U32", int.class, 4),
  UINT64("U64", long.class, 8),
  FLOAT16("F16", short.class, 2),
  BFLOAT16("BF16", short.class, 2),
  FLOAT32("F32", float.class, 4),
  FLOAT64("F64", double.class, 8),
  COMPLEX64("C64", float.class, 4),
  COMPLEX128("F64", double.class, 8),
  STRING("U8", String.class, 1);

  /** safetensors' name. It lacks complex128 and string, which travel with one more axis. */
  final String wire;

  final Class<?> component;

  /** What one item of the array takes on the wire. */
  final int itemBytes;

  DType(String wire, Class<?> component, int itemBytes) {
    this.wire = wire;
    this.component = component;
    this.itemBytes = itemBytes;
  }

  static DType named(String name) {
    return valueOf(name.toUpperCase(Locale.ROOT));
  }

  int itemsPerElement() {
    return this == COMPLEX64 || this == COMPLEX128 ? 2 : 1;
  }

  boolean hasWireAxis() {
    return this == COMPLEX128 || this == STRING;
  }

  /** The server's name for it, such as {@code float32}. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
