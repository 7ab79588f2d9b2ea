package tensorwire;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URLEncoder;
import java.nio.file.Path;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/** A request in the making, with no I/O. */
final class Message {

  final String method;

  /** It includes the query. */
  final String path;

  final Map<String, String> headers = new LinkedHashMap<>();
  final Body body = new Body();

  /** They go beside the tensors as text, or else make a JSON body. */
  private final Map<String, Object> fields = new LinkedHashMap<>();

  /** Whether it changes the store. */
  boolean writes;

  /** Null for the client's own. */
  Duration timeout;

  /** The file that takes a successful reply, if memory does not. */
  Path destination;

  private String boundary;

  Message(String method, String path, Option[] options, List<String> allowed) {
    this.method = method;
    this.path = path;
    for (var option : options) {
      if (option.value instanceof Duration limit) timeout = limit;
      else if (!allowed.contains(option.field)) throw refuse(
        option.field,
        "is no option of this call."
      );
      else if (option.field.startsWith("If-")) headers.put(option.field, (String) option.value);
      else set(option.field, option.value);
    }
  }

  private static TensorwireException refuse(String field, String problem) {
    return TensorwireException.refusal("INVALID_REQUEST", "/" + field, problem);
  }

  static String encode(String text) {
    return URLEncoder.encode(text, UTF_8).replace("+", "%20");
  }

  static String pathPart(String name, String field) {
    // A URL would read these as steps through its path.
    if (name.replace(".", "").isEmpty() || name.contains("/")) throw refuse(
      field,
      "must be a name."
    );
    return encode(name);
  }

  Message set(String field, Object value) {
    // The server takes an empty text to remove the entry's, which an empty file does not mean.
    if (value instanceof String text && (text.isEmpty() || !Values.isUnicode(text))) {
      throw refuse(field, "is empty, or has a lone surrogate.");
    }
    fields.put(field, value);
    return this;
  }

  Message asJson() {
    headers.put("Content-Type", "application/json");
    body.add(Json.write(fields));
    return this;
  }

  /** The fields as a file's metadata and a form's parts spell them. */
  private Map<String, String> texts() {
    var texts = new LinkedHashMap<String, String>();
    fields.forEach((field, value) -> texts.put(field, textOf(value)));
    return texts;
  }

  private static String textOf(Object value) {
    if (value instanceof Map) return Json.write(value);
    if (value instanceof List<?>) return String.join(",", Json.list(value, String.class::cast));
    return value == null ? "" : value.toString();
  }

  static Tensor tensorAt(String pointer, Object value) {
    try {
      return Tensor.of(value);
    } catch (TensorwireException error) {
      throw TensorwireException.refusal(
        error.code(),
        pointer,
        error.detail().replaceFirst("It ", "")
      );
    }
  }

  /** Makes the body: one safetensors file, in a form if there are other files too. */
  Message withTensors(Map<String, ?> inputs, String parent) {
    var tensors = new LinkedHashMap<String, Tensor>();
    var files = new LinkedHashMap<String, Object>();
    inputs.forEach((name, value) -> {
      var pointer = parent + "/" + name.replace("~", "~0").replace("/", "~1");
      boolean breaksAHeader = name.chars().anyMatch(each -> "\"\\\r\n".indexOf(each) >= 0);
      if (breaksAHeader || name.equals(Safetensors.METADATA) || !Values.isUnicode(name)) {
        throw TensorwireException.refusal("INVALID_REQUEST", pointer, "cannot name a tensor.");
      }
      if (value instanceof Path || value instanceof FileBytes) files.put(name, value);
      else tensors.put(name, tensorAt(pointer, value));
    });
    if (files.isEmpty()) {
      new Safetensors(tensors, texts()).writeTo(body);
      return this;
    }
    // The reply has the format of the first file.
    new Safetensors(tensors, Map.of()).writeTo(startPart("inputs", null));
    files.forEach((name, file) ->
      startPart("inputs." + name, fileName("file", file)).addFile(file)
    );
    return endForm();
  }

  /** Makes the body from a file, whose tensors keep their names. One with none takes `name`. */
  Message withFile(Path file, String name) {
    if (fields.isEmpty()) {
      body.addFile(file);
      return this;
    }
    startPart("inputs", fileName(name, file)).addFile(file);
    return endForm();
  }

  /** It keeps the file's extension, which tells the server what separates a table's cells. */
  private static String fileName(String stem, Object file) {
    var own = file instanceof Path path ? String.valueOf(path.getFileName()) : "";
    return encode(stem + (own.contains(".") ? own.substring(own.lastIndexOf('.')) : ".bin"));
  }

  private Body startPart(String name, String fileName) {
    if (boundary == null) boundary = UUID.randomUUID().toString();
    else body.add("\r\n");
    body.add("--" + boundary + "\r\nContent-Disposition: form-data; name=\"" + name + '"');
    if (fileName != null) body.add("; filename=\"" + fileName + '"');
    int padding = Math.floorMod(-(body.contentLength() + 4), Safetensors.ALIGNMENT);
    return body.add(" ".repeat(padding) + "\r\n\r\n");
  }

  private Message endForm() {
    texts().forEach((field, text) -> startPart(field, null).add(text));
    body.add("\r\n--" + boundary + "--\r\n");
    headers.put("Content-Type", "multipart/form-data; boundary=" + boundary);
    return this;
  }
}
