package tensorwire;

import java.lang.reflect.Array;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** Reads whatever serves as an input into a tensor. */
final class Values {

  private static final int HIGHEST_RANK = 32;
  private static final Map<Class<?>, DType> DTYPES = Map.of(
    boolean.class,
    DType.BOOL,
    short.class,
    DType.INT16,
    int.class,
    DType.INT32,
    long.class,
    DType.INT64,
    float.class,
    DType.FLOAT32,
    double.class,
    DType.FLOAT64,
    String.class,
    DType.STRING
  );

  private Values() {}

  static TensorwireException invalid(String problem, Object... values) {
    return new TensorwireException("INVALID_TENSOR", "It " + problem.formatted(values) + ".");
  }

  /** The items of a list or of an array of objects, and otherwise null. */
  static List<?> itemsOf(Object value) {
    if (value instanceof Object[] array) return Arrays.asList(array);
    return value instanceof List<?> list ? list : null;
  }

  /** Primitive arrays keep their dtype. Lists and numbers have none. */
  static Tensor toTensor(Object value, DType dtype) {
    var shape = new ArrayList<Integer>();
    List<?> leaves = Collections.singletonList(value);
    while (!leaves.isEmpty() && itemsOf(leaves.get(0)) != null) {
      if (shape.size() == HIGHEST_RANK) throw invalid("has over %d axes", HIGHEST_RANK);
      int length = itemsOf(leaves.get(0)).size();
      var inner = new ArrayList<Object>();
      for (var row : leaves) {
        if (itemsOf(row) == null || itemsOf(row).size() != length) throw ragged(shape.size());
        inner.addAll(itemsOf(row));
      }
      shape.add(length);
      leaves = inner;
    }
    var component = componentOf(leaves.isEmpty() ? value : leaves.get(0));
    if (component == null || (!component.isPrimitive() && component != String.class)) {
      if (dtype == null) return fromPlain(leaves, shape);
      throw invalid("is %s, so it must be a %s[]", dtype, dtype.component.getSimpleName());
    }
    dtype = checked(dtype, component);
    var array = dtype == DType.STRING ? texts(leaves) : joined(leaves, component, shape);
    // A complex element takes two items of the last axis.
    int last = shape.size() - 1;
    if (last >= 0) shape.set(last, shape.get(last) / dtype.itemsPerElement());
    return new Tensor(dtype, lengths(shape), array, false);
  }

  private static TensorwireException ragged(int axis) {
    return invalid("has rows that differ in length or type on axis %d", axis);
  }

  /** The innermost type of an array, or String for a string. */
  private static Class<?> componentOf(Object value) {
    if (value == null || !(value instanceof String || value.getClass().isArray())) return null;
    Class<?> type = value.getClass();
    while (type.isArray()) type = type.getComponentType();
    return type;
  }

  private static DType checked(DType given, Class<?> component) {
    var dtype = given == null ? DTYPES.get(component) : given;
    if (dtype == null && component == byte.class) {
      throw invalid(
        "is a byte[]; use Tensor.of(DType.UINT8, ...) or INT8, or FileBytes for a file"
      );
    }
    if (dtype == null || dtype.component != component) {
      throw invalid(
        "is a %s[], which cannot hold %s",
        component,
        dtype == null ? "a dtype" : dtype
      );
    }
    return dtype;
  }

  /** Joins primitive arrays, whose length is added to the shape. A lone one is not copied. */
  private static Object joined(List<?> rows, Class<?> component, List<Integer> shape) {
    if (rows.isEmpty()) return Array.newInstance(component, 0);
    int length = Array.getLength(rows.get(0));
    for (var row : rows) {
      boolean alike = component.arrayType().isInstance(row) && Array.getLength(row) == length;
      if (!alike) throw ragged(shape.size());
    }
    shape.add(length);
    if (rows.size() == 1) return rows.get(0);
    var array = Array.newInstance(component, Math.multiplyExact(rows.size(), length));
    for (int i = 0; i < rows.size(); i++) System.arraycopy(
      rows.get(i),
      0,
      array,
      i * length,
      length
    );
    return array;
  }

  private static String[] texts(List<?> items) {
    for (int i = 0; i < items.size(); i++) {
      if (!(items.get(i) instanceof String text && isUnicode(text) && text.indexOf(0) < 0)) {
        throw invalid("has a NUL, a lone surrogate or no text in element %d", i);
      }
    }
    return items.toArray(new String[0]);
  }

  /** UTF-8 has no lone surrogates, and Java would write a question mark for one. */
  static boolean isUnicode(String text) {
    return text.codePoints().noneMatch(point -> Character.getType(point) == Character.SURROGATE);
  }

  private static boolean isInteger(Object item) {
    return (
      item instanceof Integer ||
      item instanceof Long ||
      item instanceof Short ||
      item instanceof Byte ||
      item instanceof BigInteger
    );
  }

  private static Tensor fromPlain(List<?> items, List<Integer> shape) {
    if (!items.isEmpty() && items.stream().allMatch(Boolean.class::isInstance)) {
      var flags = new boolean[items.size()];
      for (int i = 0; i < flags.length; i++) flags[i] = (Boolean) items.get(i);
      return new Tensor(DType.BOOL, lengths(shape), flags, true);
    }
    var numbers = new ArrayList<Number>();
    for (var item : items) {
      if (!(isInteger(item) || item instanceof Double || item instanceof Float)) {
        var kind = item == null ? "null" : "a " + item.getClass().getSimpleName();
        throw invalid("has %s where a number should be", kind);
      }
      numbers.add((Number) item);
    }
    if (numbers.isEmpty() || !numbers.stream().allMatch(Values::isInteger)) {
      var doubles = numbers.stream().mapToDouble(Number::doubleValue).toArray();
      return new Tensor(DType.FLOAT64, lengths(shape), doubles, true);
    }
    var longs = numbers.stream().mapToLong(Number::longValue).toArray();
    return new Tensor(integerDtype(numbers), lengths(shape), longs, true);
  }

  private static DType integerDtype(List<Number> numbers) {
    int bits = 0;
    boolean negative = false;
    for (var number : numbers) {
      var exact = number instanceof BigInteger big ? big : BigInteger.valueOf(number.longValue());
      bits = Math.max(bits, exact.bitLength());
      negative |= exact.signum() < 0;
    }
    if (bits < Long.SIZE) return DType.INT64;
    if (bits == Long.SIZE && !negative) return DType.UINT64;
    throw invalid("has integers that fit neither int64 nor uint64");
  }

  private static int[] lengths(List<Integer> shape) {
    return shape.stream().mapToInt(Integer::intValue).toArray();
  }
}
