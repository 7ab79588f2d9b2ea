package tensorwire;

import java.time.Instant;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * One version of a stored entry.
 *
 * @param program null if it has none
 * @param programNumber counts its programs from 1, and is 0 if it has none
 * @param inputs the names that its program needs from a caller
 * @param key null unless it is a table
 */
public record Entry(
  String name,
  String version,
  long sizeBytes,
  Map<String, Spec> tensors,
  String program,
  long programNumber,
  boolean hasExample,
  List<String> inputs,
  String key,
  List<String> columns
) {
  /** A tensor without its elements. */
  public record Spec(DType dtype, List<Long> shape) {
    static Spec from(Map<String, Object> json) {
      return new Spec(
        DType.named((String) json.get("dtype")),
        Json.list(json.get("shape"), Long.class::cast)
      );
    }
  }

  /** An entry, as the list shows it. */
  public record Listed(String name, long sizeBytes, Instant modified) {
    static Listed from(Map<String, Object> json) {
      var modified = Instant.parse((String) json.get("modified"));
      return new Listed((String) json.get("name"), (Long) json.get("size_bytes"), modified);
    }
  }

  /** A program that an entry has or had. Its time is null if that is not known. */
  public record Release(long number, String program, Instant time) {
    static Release from(Map<String, Object> json) {
      var time = json.get("time") instanceof String text ? Instant.parse(text) : null;
      return new Release((Long) json.get("number"), (String) json.get("program"), time);
    }
  }

  /** An entry after an update, with the outputs that were asked for. */
  public record Updated(Entry entry, Outputs outputs) {
    static Updated from(Safetensors file) {
      var description = Json.object(Json.parse(file.metadata().get("description")));
      return new Updated(Entry.from(description), Outputs.from(file));
    }
  }

  /** A table after a change to its rows, with the counts of those. */
  public record RowsChanged(Entry entry, long inserted, long updated, long deleted) {
    static RowsChanged from(Map<String, Object> json) {
      return new RowsChanged(
        Entry.from(json),
        (Long) json.get("inserted"),
        (Long) json.get("updated"),
        (Long) json.get("deleted")
      );
    }
  }

  static Entry from(Map<String, Object> json) {
    var tensors = new LinkedHashMap<String, Spec>();
    Json.object(json.get("tensors")).forEach((name, spec) ->
      tensors.put(name, Spec.from(Json.object(spec)))
    );
    return new Entry(
      (String) json.get("name"),
      (String) json.get("version"),
      (Long) json.get("size_bytes"),
      Collections.unmodifiableMap(tensors),
      (String) json.get("program"),
      json.get("program_number") instanceof Long number ? number : 0,
      Boolean.TRUE.equals(json.get("has_example")),
      Json.list(json.get("inputs"), String.class::cast),
      (String) json.get("key"),
      Json.list(json.get("columns"), String.class::cast)
    );
  }
}
