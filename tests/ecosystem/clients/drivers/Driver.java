import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Array;
import java.math.BigInteger;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import tensorwire.*;

/** Makes calls with the Java client. */
@SuppressWarnings("unchecked")
public class Driver {

  static Map<String, Object> object(Object value) {
    return (Map<String, Object>) value;
  }

  static String[] strings(Object value) {
    return ((List<String>) value).toArray(String[]::new);
  }

  static Class<?> componentOf(DType dtype) {
    return switch (dtype) {
      case BOOL -> boolean.class;
      case INT8, UINT8 -> byte.class;
      case INT16, UINT16, FLOAT16, BFLOAT16 -> short.class;
      case INT32, UINT32 -> int.class;
      case INT64, UINT64 -> long.class;
      case FLOAT32, COMPLEX64 -> float.class;
      default -> double.class;
    };
  }

  static int bytesIn(Class<?> type) {
    return Map.of(
      short.class,
      2,
      int.class,
      4,
      float.class,
      4,
      long.class,
      8,
      double.class,
      8
    ).getOrDefault(type, 1);
  }

  static Object decode(Class<?> type, byte[] raw) {
    int size = bytesIn(type);
    var array = Array.newInstance(type, raw.length / size);
    var view =
      size > 1 ? MethodHandles.byteArrayViewVarHandle(type.arrayType(), LITTLE_ENDIAN) : null;
    for (int i = 0; i < raw.length / size; i++) {
      if (type == boolean.class) Array.set(array, i, raw[i] != 0);
      else Array.set(array, i, view == null ? (Object) raw[i] : view.get(raw, i * size));
    }
    return array;
  }

  static byte[] encode(Object array) {
    int size = bytesIn(array.getClass().componentType());
    var raw = new byte[Array.getLength(array) * size];
    var view =
      size > 1 ? MethodHandles.byteArrayViewVarHandle(array.getClass(), LITTLE_ENDIAN) : null;
    for (int i = 0; i < raw.length / size; i++) {
      var item = Array.get(array, i);
      if (view != null) view.set(raw, i * size, item);
      else raw[i] = item instanceof Boolean flag ? (byte) (flag ? 1 : 0) : (Byte) item;
    }
    return raw;
  }

  static Tensor tensor(Map<String, Object> given) {
    var dtype = DType.valueOf(given.get("dtype").toString().toUpperCase(Locale.ROOT));
    var shape = ((List<Long>) given.get("shape")).stream().mapToInt(Long::intValue).toArray();
    if (dtype == DType.STRING) return Tensor.of(strings(given.get("data"))).reshape(shape);
    var raw = Base64.getDecoder().decode((String) given.get("base64"));
    return Tensor.of(dtype, decode(componentOf(dtype), raw)).reshape(shape);
  }

  static Object fromJson(Object value) {
    if (value instanceof List<?> list) return list.stream().map(Driver::fromJson).toList();
    if (!(value instanceof Map<?, ?> map)) return value;
    if (map.containsKey("dtype") && map.containsKey("shape")) return tensor(object(map));
    if (map.get("file") instanceof String path) return Path.of(path);
    if (map.get("integer") instanceof String digits) return new BigInteger(digits);
    if (map.get("float") instanceof String text) return Double.valueOf(text);
    object(map).replaceAll((name, each) -> fromJson(each));
    return map;
  }

  static Object toJson(Object value) throws ReflectiveOperationException {
    var fields = new LinkedHashMap<String, Object>();
    if (value instanceof Tensor tensor) {
      fields.put("dtype", tensor.dtype().toString());
      fields.put("shape", Arrays.stream(tensor.shape()).boxed().toList());
      var data = tensor.dtype().toString().endsWith("float16") ? tensor.floats() : tensor.array();
      if (data instanceof String[] texts) fields.put("data", List.of(texts));
      else fields.put("base64", Base64.getEncoder().encodeToString(encode(data)));
    } else if (value instanceof Record) {
      for (var part : value.getClass().getRecordComponents()) {
        var name = part.getName().replaceAll("[A-Z]", "_$0").toLowerCase(Locale.ROOT);
        var each = toJson(part.getAccessor().invoke(value));
        fields.putAll(name.equals("entry") ? object(each) : Collections.singletonMap(name, each));
      }
    } else if (value instanceof Map) {
      for (var each : object(value).entrySet()) fields.put(each.getKey(), toJson(each.getValue()));
    } else if (value instanceof List<?> list) {
      var items = new ArrayList<Object>();
      for (var item : list) items.add(toJson(item));
      return items;
    } else return value instanceof DType || value instanceof Instant ? value.toString() : value;
    return fields;
  }

  static Option option(Map.Entry<String, Object> given) {
    var value = given.getValue();
    return switch (given.getKey()) {
      case "outputs" -> Option.outputs(strings(value));
      case "save" -> Option.save(strings(value));
      case "seed" -> Option.seed((Long) value);
      case "program" -> Option.program((String) value);
      case "key" -> Option.key((String) value);
      case "columns" -> value == null ? Option.columns() : Option.columns(strings(value));
      case "example" -> Option.example(object(value));
      case "if_number" -> Option.ifNumber((Long) value);
      case "if_match" -> Option.ifMatch((String) value);
      case "if_none_match" -> Option.ifNoneMatch((String) value);
      case "timeout" -> Option.timeout(Duration.ofMillis(millis(value)));
      default -> throw new IllegalArgumentException(given.getKey());
    };
  }

  static long millis(Object seconds) {
    return Math.round(1000 * ((Number) seconds).doubleValue());
  }

  static Object call(Tensorwire client, String call, List<?> args, Option[] options) {
    var store = client.store();
    var name = args.isEmpty() ? null : (String) args.get(0);
    var second = args.size() < 2 ? null : args.get(1);
    if (call.equals("store.delete")) store.delete(name, options);
    if (call.equals("store.download")) store.download(name, (Path) second, options);
    return switch (call) {
      case "evaluate" -> client.evaluate(name, object(second), options);
      case "run" -> client.run(name, object(second), options);
      case "store.put" -> store.put(name, object(second), options);
      case "store.put_file" -> store.put(name, (Path) second, options);
      case "store.put_program" -> store.putProgram(name, (String) second, options);
      case "store.copy_from" -> store.copyFrom(name, (String) second, options);
      case "store.rows" -> store.rows(name, object(second), args.get(2), options);
      case "store.programs" -> store.programs(name, options);
      case "store.roll_back" -> store.rollBack(name, (Long) second, options);
      case "store.describe" -> store.describe(name, options);
      case "store.get" -> store.get(name, options);
      case "store.list" -> store.list(options);
      case "store.evaluate" -> store.evaluate(name, object(second), options);
      case "store.update" -> store.update(name, (String) second, object(args.get(2)), options);
      case "store.delete", "store.download" -> null;
      default -> throw new IllegalArgumentException(call);
    };
  }

  static Object outcome(Tensorwire client, Map<String, Object> step)
    throws ReflectiveOperationException {
    var given = object(step.get("options"));
    if (step.containsKey("timeout")) given.put("timeout", step.get("timeout"));
    var options = given
      .entrySet()
      .stream()
      .map(Driver::option)
      .toArray(Option[]::new);
    if (step.containsKey("cancel")) {
      CompletableFuture.delayedExecutor(millis(step.get("cancel")), TimeUnit.MILLISECONDS).execute(
        Thread.currentThread()::interrupt
      );
    }
    try {
      var result = call(client, (String) step.get("call"), (List<?>) step.get("args"), options);
      return Collections.singletonMap("gives", toJson(result));
    } catch (TensorwireException error) {
      if (Thread.interrupted() != step.containsKey("cancel")) throw error;
      var fields = new HashMap<String, Object>();
      for (var name : List.of("code", "detail", "pointer", "context", "messages", "status")) {
        fields.put(name, TensorwireException.class.getMethod(name).invoke(error));
      }
      return Map.of("fails", fields);
    }
  }

  public static void main(String[] arguments) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    var out = new PrintStream(System.out, true, UTF_8);
    Tensorwire client = null;
    for (String line; (line = in.readLine()) != null; ) {
      var step = object(fromJson(OpenJson.parse(line)));
      if (step.get("client") instanceof Map<?, ?> settings) {
        var builder = Tensorwire.builder((String) settings.get("url")).apiKey(
          (String) settings.get("api_key")
        );
        if (settings.get("retries") instanceof Long retries) builder.retries(retries.intValue());
        client = builder.build();
      }
      out.println(OpenJson.write(outcome(client, step)));
    }
  }
}
