import java.io.UncheckedIOException;
import java.math.BigInteger;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import tensorwire.*;

/** What only Java has: its arrays, its accessors and its settings. No request is sent. */
public class TensorChecks {

  static void equal(Object got, Object expected) {
    if (!Arrays.deepEquals(new Object[] { got }, new Object[] { expected })) {
      throw new AssertionError(Arrays.deepToString(new Object[] { got, expected }));
    }
  }

  static void refused(Class<? extends RuntimeException> kind, String reason, Runnable action) {
    try {
      action.run();
    } catch (RuntimeException error) {
      if (kind.isInstance(error) && error.getMessage().contains(reason)) return;
      throw error;
    }
    throw new AssertionError("Nothing said: " + reason);
  }

  static void invalid(String reason, Object value) {
    refused(TensorwireException.class, reason, () -> Tensor.of(value));
  }

  static void arraysBecomeTensors() {
    var matrix = Tensor.of(new float[][] { { 1, 2, 3 }, { 4, 5, 6 } });
    equal(matrix.toString(), "float32 [2, 3]");
    equal(matrix.floats(), new float[] { 1, 2, 3, 4, 5, 6 });
    equal(Tensor.of(List.of(new int[] { 1 }, new int[] { 2 })).toString(), "int32 [2, 1]");
    equal(Tensor.of(new String[][] { { "a" }, { "b" } }).toString(), "string [2, 1]");
    equal(Tensor.of(new String[0]).toString(), "string [0]");
    equal(Tensor.of(DType.COMPLEX64, new float[4]).toString(), "complex64 [2]");
    equal(Tensor.of(List.of(1, 2.5f)).doubles(), new double[] { 1, 2.5 });

    invalid("differ in length", new double[][] { { 1 }, { 2, 3 } });
    invalid("differ in length or type", List.of(new int[1], new long[1]));
    invalid("DType.UINT8", new byte[1]);
    invalid("cannot hold", new char[1]);
    invalid("lone surrogate", "\ud800");
    invalid("a Boolean", List.of(1, true));
    invalid("null", null);
    invalid("neither int64 nor uint64", List.of(-1, BigInteger.TWO.pow(63)));
    refused(TensorwireException.class, "cannot hold float16", () ->
      Tensor.of(DType.FLOAT16, new float[1])
    );
    refused(TensorwireException.class, "3 items", () -> Tensor.of(DType.COMPLEX64, new float[3]));
    refused(TensorwireException.class, "6 items", () -> matrix.reshape(-2, -3));
  }

  static void accessorsAreExact() {
    equal(Tensor.of(DType.UINT8, new byte[] { -1 }).ints(), new int[] { 255 });
    equal(Tensor.of(DType.INT8, new byte[] { -1 }).longs(), new long[] { -1 });
    equal(Tensor.of(DType.UINT16, new short[] { -1 }).ints(), new int[] { 65535 });
    var large = Tensor.of(DType.UINT32, new int[] { -1 });
    equal(large.longs(), new long[] { 4294967295L });
    refused(ArithmeticException.class, "overflow", large::ints);
    refused(
      ArithmeticException.class,
      "18446744073709551615",
      Tensor.of(DType.UINT64, new long[] { -1 })::longs
    );
    refused(IllegalStateException.class, "float64", Tensor.of(new double[] { 0.1 })::floats);
    refused(IllegalStateException.class, "int64", Tensor.of(new long[1])::doubles);
  }

  static void misuseIsNamed() {
    var client = Tensorwire.at("127.0.0.1:1");
    refused(TensorwireException.class, "save is no option", () ->
      client.evaluate("1", Map.of(), Option.save("a"))
    );
    refused(TensorwireException.class, "program is empty", () ->
      client.store().putProgram("a", "")
    );
    refused(UncheckedIOException.class, "missing.npy", () ->
      client.store().put("a", Path.of("missing.npy"))
    );
    refused(IllegalArgumentException.class, "Authorization must be", () ->
      Tensorwire.builder("host").apiKey("sésame")
    );
    refused(IllegalArgumentException.class, "no user", () ->
      Tensorwire.at("http://me:secret@host")
    );
  }

  public static void main(String[] arguments) {
    arraysBecomeTensors();
    accessorsAreExact();
    misuseIsNamed();
  }
}
