package tensorwire;

import java.lang.reflect.Array;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.Map;
import java.util.function.IntFunction;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;

/**
 * An array with any number of axes, in row-major order. It shares the flat array that it was made
 * from. Its accessors give exact values or throw, and copy only where they must convert.
 */
public final class Tensor {

  private final DType dtype;
  private final int[] shape;
  private final Object array;

  /** Whether it was given as plain numbers, and so takes the other operand's dtype. */
  final boolean untyped;

  Tensor(DType dtype, int[] shape, Object array, boolean untyped) {
    this.dtype = dtype;
    this.shape = shape;
    this.array = array;
    this.untyped = untyped;
    double size = Arrays.stream(shape)
      .asDoubleStream()
      .reduce(1, (a, b) -> a * b);
    int items = Array.getLength(array);
    if (Arrays.stream(shape).anyMatch(n -> n < 0) || size * dtype.itemsPerElement() != items) {
      throw Values.invalid("has %d items, which do not make a %s", items, this);
    }
  }

  /** From an array, which may be nested, or from a number, a string or a list of them. */
  public static Tensor of(Object values) {
    return values instanceof Tensor tensor ? tensor : Values.toTensor(values, null);
  }

  /** From the array that holds this dtype, such as a {@code byte[]} for {@code UINT8}. */
  public static Tensor of(DType dtype, Object array) {
    return Values.toTensor(array, dtype);
  }

  /** The same elements in another shape. With no lengths, it is a scalar. */
  public Tensor reshape(int... shape) {
    return new Tensor(dtype, shape.clone(), array, untyped);
  }

  public DType dtype() {
    return dtype;
  }

  public int[] shape() {
    return shape.clone();
  }

  /** The flat array as {@link DType} describes it. */
  public Object array() {
    return array;
  }

  public boolean[] booleans() {
    return (boolean[]) arrayOf(DType.BOOL, "booleans");
  }

  public String[] strings() {
    return (String[]) arrayOf(DType.STRING, "strings");
  }

  /** The bytes of {@code int8} or {@code uint8}. {@link #ints} gives their values. */
  public byte[] bytes() {
    return array instanceof byte[] bytes ? bytes : (byte[]) arrayOf(DType.UINT8, "bytes");
  }

  /** The values of any integer dtype. One that does not fit is an ArithmeticException. */
  public int[] ints() {
    if (dtype == DType.INT32) return (int[]) array;
    var value = integers();
    return indices()
      .map(i -> Math.toIntExact(value.applyAsLong(i)))
      .toArray();
  }

  /** The values of any integer dtype. One that does not fit is an ArithmeticException. */
  public long[] longs() {
    return dtype == DType.INT64 ? (long[]) array : indices().mapToLong(integers()).toArray();
  }

  /** The values of {@code float32}, {@code complex64}, {@code float16} or {@code bfloat16}. */
  public float[] floats() {
    if (array instanceof float[] floats) return floats;
    if (dtype != DType.FLOAT16 && dtype != DType.BFLOAT16) throw misfit("floats");
    var bits = (short[]) array;
    var floats = new float[bits.length];
    for (int i = 0; i < bits.length; i++) {
      floats[i] = dtype == DType.FLOAT16 ? widen(bits[i]) : Float.intBitsToFloat(bits[i] << 16);
    }
    return floats;
  }

  /** The values of any float or complex dtype. */
  public double[] doubles() {
    if (array instanceof double[] doubles) return doubles;
    var floats = floats();
    return indices()
      .mapToDouble(i -> floats[i])
      .toArray();
  }

  @Override
  public String toString() {
    return dtype + " " + Arrays.toString(shape);
  }

  /** As a request in JSON has it. */
  Map<String, Object> asJson() {
    IntFunction<Object> item = switch (dtype) {
      case UINT64 -> i -> new BigInteger(Long.toUnsignedString(((long[]) array)[i]));
      case UINT8, UINT16, UINT32 -> integers()::applyAsLong;
      case FLOAT16, BFLOAT16, FLOAT32, COMPLEX64 -> itemsOf(doubles());
      default -> itemsOf(array);
    };
    var data = indices().mapToObj(item).toList();
    var lengths = Arrays.stream(shape).boxed().toList();
    if (untyped) return Map.of("shape", lengths, "data", data);
    return Map.of("dtype", dtype.toString(), "shape", lengths, "data", data);
  }

  private static IntFunction<Object> itemsOf(Object array) {
    return i -> Array.get(array, i);
  }

  private IntStream indices() {
    return IntStream.range(0, Array.getLength(array));
  }

  private IntToLongFunction integers() {
    return switch (dtype) {
      case INT8 -> i -> ((byte[]) array)[i];
      case INT16 -> i -> ((short[]) array)[i];
      case INT32 -> i -> ((int[]) array)[i];
      case INT64 -> i -> ((long[]) array)[i];
      case UINT8 -> i -> Byte.toUnsignedLong(((byte[]) array)[i]);
      case UINT16 -> i -> Short.toUnsignedLong(((short[]) array)[i]);
      case UINT32 -> i -> Integer.toUnsignedLong(((int[]) array)[i]);
      case UINT64 -> i -> signed(((long[]) array)[i]);
      default -> throw misfit("integers");
    };
  }

  private static long signed(long bits) {
    if (bits >= 0) return bits;
    var value = Long.toUnsignedString(bits);
    throw new ArithmeticException(value + " does not fit a long; array() gives its bits.");
  }

  private static float widen(short half) {
    int exponent = (half >> 10) & 0x1f;
    int fraction = half & 0x3ff;
    float size = switch (exponent) {
      case 0 -> Math.scalb((float) fraction, -24);
      case 0x1f -> fraction == 0 ? Float.POSITIVE_INFINITY : Float.NaN;
      default -> Math.scalb(1024f + fraction, exponent - 25);
    };
    return half < 0 ? -size : size;
  }

  private Object arrayOf(DType wanted, String kind) {
    if (dtype != wanted) throw misfit(kind);
    return array;
  }

  private IllegalStateException misfit(String kind) {
    return new IllegalStateException("A tensor of " + dtype + " cannot be read as " + kind + ".");
  }
}
