package tensorwire;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A safetensors file, which carries tensors both ways. */
record Safetensors(Map<String, Tensor> tensors, Map<String, String> metadata) {
  static final String METADATA = "__metadata__";
  static final int ALIGNMENT = 64;

  /** Adds the header and then the arrays, widest first to keep them aligned. */
  void writeTo(Body body) {
    var texts = new LinkedHashMap<>(metadata);
    texts.put("untyped", "");
    var header = new LinkedHashMap<String, Object>(tensors);
    var order = new ArrayList<>(tensors.keySet());
    order.sort(Comparator.comparing(name -> -tensors.get(name).dtype().itemBytes));
    var arrays = new ArrayList<Tensor>();
    long offset = 0;
    for (var name : order) {
      var tensor = tensors.get(name);
      if (tensor.untyped) texts.merge("untyped", name, Safetensors::lines);
      if (tensor.dtype().hasWireAxis()) texts.merge("" + tensor.dtype(), name, Safetensors::lines);
      var plain = onTheWire(tensor);
      long end = offset + (long) Array.getLength(plain.array()) * plain.dtype().itemBytes;
      var shape = Arrays.stream(plain.shape()).boxed().toList();
      var offsets = List.of(offset, end);
      header.put(
        name,
        Map.of("dtype", plain.dtype().wire, "shape", shape, "data_offsets", offsets)
      );
      arrays.add(plain);
      offset = end;
    }
    header.put(METADATA, texts);
    var text = Json.write(header).getBytes(UTF_8);
    int padding = Math.floorMod(-(Long.BYTES + text.length), ALIGNMENT);
    body
      .add(new long[] { text.length + padding }, Long.BYTES)
      .add(text)
      .add(" ".repeat(padding));
    for (var each : arrays) body.add(each.array(), each.dtype().itemBytes);
  }

  private static String lines(String before, String line) {
    return before.isEmpty() ? line : before + "\n" + line;
  }

  /** The tensor in a dtype that the format has. */
  private static Tensor onTheWire(Tensor tensor) {
    if (!tensor.dtype().hasWireAxis()) return tensor;
    int rank = tensor.shape().length;
    var shape = Arrays.copyOf(tensor.shape(), rank + 1);
    if (tensor.dtype() == DType.COMPLEX128) {
      shape[rank] = 2;
      return new Tensor(DType.FLOAT64, shape, tensor.array(), false);
    }
    var texts = Arrays.stream(tensor.strings())
      .map(text -> text.getBytes(UTF_8))
      .toList();
    int width = (shape[rank] = texts
      .stream()
      .mapToInt(text -> text.length)
      .reduce(1, Math::max));
    var padded = ByteBuffer.allocate(Math.multiplyExact(texts.size(), width));
    for (int i = 0; i < texts.size(); i++) padded.put(i * width, texts.get(i));
    return new Tensor(DType.UINT8, shape, padded.array(), false);
  }

  /** The format has no magic number: only a header's length, and its opening brace. */
  static void checkStart(byte[] start) {
    if (!new String(start, ISO_8859_1).endsWith("\0\0\0\0{")) {
      throw new IllegalArgumentException("It is not a safetensors file.");
    }
  }

  private static Map<String, Object> readHeader(Received file) {
    long length = ((long[]) file.take(long.class, 1, Long.BYTES))[0];
    var text = (byte[]) file.take(byte.class, Math.toIntExact(length), 1);
    return Json.object(Json.parse(new String(text, UTF_8)));
  }

  /** Bytes that are no such file give some RuntimeException. */
  static Safetensors read(Received file) {
    var header = readHeader(file);
    var metadata = new LinkedHashMap<String, String>();
    if (header.remove(METADATA) instanceof Map<?, ?> texts) {
      texts.forEach((key, text) -> metadata.put((String) key, (String) text));
    }
    var tensors = new LinkedHashMap<String, Tensor>();
    header.keySet().forEach(name -> tensors.put(name, null));
    var order = new ArrayList<>(header.keySet());
    order.sort(Comparator.comparing(name -> offsetsOf(header.get(name)), Arrays::compare));
    long offset = 0;
    for (var name : order) {
      var entry = Json.object(header.get(name));
      var offsets = offsetsOf(entry);
      if (offsets[0] != offset) throw new IllegalArgumentException("Its tensors leave a gap.");
      var dtype = dtypeNamed(entry.get("dtype"));
      int items = Math.toIntExact((offsets[1] - offset) / dtype.itemBytes);
      var array = file.take(dtype.component, items, dtype.itemBytes);
      tensors.put(name, new Tensor(dtype, Json.ints(entry.get("shape")), array, false));
      offset = offsets[1];
    }
    for (var dtype : List.of(DType.COMPLEX128, DType.STRING)) {
      var listed = metadata.getOrDefault(dtype.toString(), "");
      if (listed.isEmpty()) continue;
      for (var name : listed.split("\n")) tensors.put(name, offTheWire(tensors.get(name), dtype));
    }
    return new Safetensors(Collections.unmodifiableMap(tensors), metadata);
  }

  private static long[] offsetsOf(Object entry) {
    var offsets = (List<?>) Json.object(entry).get("data_offsets");
    return new long[] { (Long) offsets.get(0), (Long) offsets.get(1) };
  }

  private static DType dtypeNamed(Object wire) {
    for (var dtype : DType.values()) if (dtype.wire.equals(wire)) return dtype;
    throw new IllegalArgumentException("It has the unknown dtype " + wire + ".");
  }

  private static Tensor offTheWire(Tensor plain, DType dtype) {
    int rank = plain.shape().length - 1;
    var shape = Arrays.copyOf(plain.shape(), rank);
    if (dtype == DType.COMPLEX128) return new Tensor(dtype, shape, plain.doubles(), false);
    int width = plain.shape()[rank];
    var padded = plain.bytes();
    var texts = new String[Arrays.stream(shape).reduce(1, Math::multiplyExact)];
    for (int i = 0; i < texts.length; i++) {
      int length = 0;
      while (length < width && padded[i * width + length] != 0) length++;
      texts[i] = new String(padded, i * width, length, UTF_8);
    }
    return new Tensor(dtype, shape, texts, false);
  }
}
