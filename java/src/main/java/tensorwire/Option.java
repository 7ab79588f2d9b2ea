package tensorwire;

import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Changes one call. Each method names the options that it takes, and refuses any other. */
public final class Option {

  /** The server's name for it. */
  final String field;

  /** Null removes what an entry has. */
  final Object value;

  private Option(String field, Object value) {
    this.field = field;
    this.value = value;
  }

  /** The names to return. Without it, the program's last statement decides. */
  public static Option outputs(String... names) {
    return new Option("outputs", List.of(names));
  }

  /** Seeds the random numbers of a program that sets no seed of its own. */
  public static Option seed(long seed) {
    return new Option("seed", seed);
  }

  /** The program to store, or to run in place of the entry's own. Null removes a stored one. */
  public static Option program(String program) {
    return new Option("program", program);
  }

  /** Makes the entry a table, whose rows this tensor names. Null makes it no table. */
  public static Option key(String name) {
    return new Option("key", name);
  }

  /** The tensors of a table that have a row for each key. With no names, all of them do. */
  public static Option columns(String... names) {
    return new Option("columns", List.of(names));
  }

  /** Inputs on which the entry's program must run before any put goes through, or null for none. */
  public static Option example(Map<String, ?> inputs) {
    if (inputs == null) return new Option("example", null);
    var tensors = new LinkedHashMap<String, Object>();
    inputs.forEach((name, value) ->
      tensors.put(name, Message.tensorAt("/example/" + name, value).asJson())
    );
    return new Option("example", tensors);
  }

  /** Goes on only if the entry's program has this number or, with 0, if it has none. */
  public static Option ifNumber(long number) {
    return new Option("if_number", number);
  }

  /** Further names that an update stores, or whose dtype it may change. */
  public static Option save(String... names) {
    return new Option("save", List.of(names));
  }

  /** Goes on only if the entry is at this version or, with {@code "*"}, if it exists. */
  public static Option ifMatch(String version) {
    return new Option("If-Match", tagOf(version));
  }

  /** With {@code "*"}, goes on only if there is no such entry. */
  public static Option ifNoneMatch(String version) {
    return new Option("If-None-Match", tagOf(version));
  }

  /** The longest that one attempt may take. Every method takes it. */
  public static Option timeout(Duration timeout) {
    return new Option("timeout", timeout);
  }

  private static String tagOf(String version) {
    return version.equals("*") || version.endsWith("\"") ? version : '"' + version + '"';
  }
}
