package tensorwire;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;

/**
 * The entries that a server keeps: named tensors and, if wanted, a program that uses them. Beside
 * the options that it names, each method that writes takes {@code ifMatch} and {@code ifNoneMatch}.
 */
public final class Store {

  private static final String[] PUT_FIELDS = { "program", "key", "columns", "example" };

  private final Connection connection;

  Store(Connection connection) {
    this.connection = connection;
  }

  /**
   * Creates an entry, or replaces its tensors. Its options are {@code program}, {@code key},
   * {@code columns} and {@code example}, and the entry keeps what they do not name.
   */
  public Entry put(String name, Map<String, ?> tensors, Option... options) {
    return entry(
      write("PUT", name, "/binary", options, PUT_FIELDS).withTensors(tensors, "/tensors")
    );
  }

  /** The same from a file, which is streamed. A lone tensor with no name takes the entry's. */
  public Entry put(String name, Path file, Option... options) {
    return entry(write("PUT", name, "/binary", options, PUT_FIELDS).withFile(file, name));
  }

  /** Creates or replaces an entry as a copy of the entry {@code source}, with no upload. */
  public Entry copyFrom(String name, String source, Option... options) {
    return entry(write("PUT", name, "", options).set("from", source).asJson());
  }

  /**
   * Changes a table in one write.
   *
   * @param upsert the key and other columns of the rows to insert or update, or null
   * @param delete an array or a list of the keys to delete, or null
   */
  public Entry.RowsChanged rows(
    String name,
    Map<String, ?> upsert,
    Object delete,
    Option... options
  ) {
    var tensors = new LinkedHashMap<String, Object>(upsert == null ? Map.of() : upsert);
    if (tensors.containsKey("delete")) {
      throw TensorwireException.refusal(
        "INVALID_REQUEST",
        "/upsert/delete",
        "cannot name a column."
      );
    }
    if (delete != null) tensors.put("delete", delete);
    var message = write("POST", name, "/rows/binary", options).withTensors(tensors, "/upsert");
    return connection.send(message, reply -> Entry.RowsChanged.from(reply.json()));
  }

  /**
   * Sets an entry's program, and keeps its tensors. Null removes it. Its options are {@code
   * example} and {@code ifNumber}.
   */
  public Entry putProgram(String name, String program, Option... options) {
    return release(name, "program", program, options);
  }

  /** Stores an earlier program again, under a new number, with the options of putProgram. */
  public Entry rollBack(String name, long number, Option... options) {
    return release(name, "number", number, options);
  }

  private Entry release(String name, String field, Object value, Option[] options) {
    var message = write("PUT", name, "/program", options, "example", "if_number");
    return entry(message.set(field, value).asJson());
  }

  /** The entry's last 20 programs, newest first. */
  public List<Entry.Release> programs(String name, Option... options) {
    return connection.send(read("GET", name, "/programs", options), reply ->
      Json.list(reply.json().get("programs"), each -> Entry.Release.from(Json.object(each)))
    );
  }

  public Entry describe(String name, Option... options) {
    return entry(read("GET", name, "", options));
  }

  /** An entry's tensors. Its option is {@code ifMatch}. */
  public Outputs get(String name, Option... options) {
    return connection.outputs(read("GET", name, "/binary", options));
  }

  /**
   * Streams an entry into a safetensors file, which {@code put} restores. The file is replaced in
   * one step, so after a failure the old one is still there. Its option is {@code ifMatch}.
   */
  public void download(String name, Path file, Option... options) {
    var message = read("GET", name, "/binary", options);
    var draft = (message.destination = file.resolveSibling(UUID.randomUUID() + ".part"));
    try {
      connection.send(message, reply -> keep(draft, file));
    } finally {
      draft.toFile().delete();
    }
  }

  private static Path keep(Path draft, Path file) {
    try {
      try (var start = Files.newInputStream(draft)) {
        Safetensors.checkStart(start.readNBytes(Long.BYTES + 1));
      }
      return Files.move(draft, file, StandardCopyOption.ATOMIC_MOVE);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** Every entry, in the order of their names. */
  public List<Entry.Listed> list(Option... options) {
    record Page(List<Entry.Listed> entries, String next) {
      static Page from(Map<String, Object> json) {
        var entries = Json.list(json.get("entries"), each -> Entry.Listed.from(Json.object(each)));
        return new Page(entries, (String) json.get("next"));
      }
    }
    var entries = new ArrayList<Entry.Listed>();
    for (var after = ""; after != null; ) {
      var path = "/v1/store?limit=1000&after=" + Message.encode(after);
      var page = connection.send(new Message("GET", path, options, List.of()), reply ->
        Page.from(reply.json())
      );
      entries.addAll(page.entries);
      after = page.next;
    }
    return entries;
  }

  public void delete(String name, Option... options) {
    connection.send(write("DELETE", name, "", options), reply -> {
      if (reply.isEmpty()) return null;
      throw new IllegalArgumentException("It should have no body.");
    });
  }

  /**
   * Runs the entry's program, with its tensors in scope. Its options are {@code program}, {@code
   * outputs}, {@code seed} and {@code ifMatch}.
   */
  public Outputs evaluate(String name, Map<String, ?> inputs, Option... options) {
    var message = read("POST", name, "/evaluate/binary", options, "program", "outputs", "seed");
    return connection.outputs(message.withTensors(inputs, "/inputs"));
  }

  /**
   * Runs a program, and stores the entry's tensors that it changed. Its options are {@code save},
   * {@code outputs} and {@code seed}.
   */
  public Entry.Updated update(
    String name,
    String program,
    Map<String, ?> inputs,
    Option... options
  ) {
    var message = write("POST", name, "/update/binary", options, "save", "outputs", "seed");
    message
      .set("program", Objects.requireNonNull(program, "program"))
      .withTensors(inputs, "/inputs");
    return connection.send(message, reply -> Entry.Updated.from(Safetensors.read(reply)));
  }

  private Entry entry(Message message) {
    return connection.send(message, reply -> Entry.from(reply.json()));
  }

  private static Message read(
    String method,
    String name,
    String route,
    Option[] options,
    String... fields
  ) {
    return message(method, name, route, options, fields, "If-Match");
  }

  private static Message write(
    String method,
    String name,
    String route,
    Option[] options,
    String... fields
  ) {
    var message = message(method, name, route, options, fields, "If-Match", "If-None-Match");
    message.writes = true;
    return message;
  }

  private static Message message(
    String method,
    String name,
    String route,
    Option[] options,
    String[] fields,
    String... conditions
  ) {
    var allowed = new ArrayList<>(List.of(fields));
    allowed.addAll(List.of(conditions));
    return new Message(
      method,
      "/v1/store/" + Message.pathPart(name, "name") + route,
      options,
      allowed
    );
  }
}
