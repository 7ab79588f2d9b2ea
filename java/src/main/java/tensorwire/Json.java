package tensorwire;

import java.math.BigInteger;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.function.Function;
import java.util.regex.Pattern;

/** JSON as maps, lists, strings, Long, BigInteger, Double, Boolean and null. The JDK has none. */
final class Json {

  private static final int DEEPEST = 100;
  private static final Pattern INTEGER = Pattern.compile("-?[0-9]+");
  private final String text;
  private int at;

  private Json(String text) {
    this.text = text;
  }

  /** Text that is not JSON gives some RuntimeException. */
  static Object parse(String text) {
    var parser = new Json(text);
    var value = parser.value(0);
    if (!text.substring(parser.at).isBlank()) throw parser.unexpected();
    return value;
  }

  @SuppressWarnings("unchecked")
  static Map<String, Object> object(Object value) {
    return (Map<String, Object>) value;
  }

  /** Null is an empty list. */
  static <T> List<T> list(Object value, Function<Object, T> convert) {
    return value == null ? List.of() : ((List<?>) value).stream().map(convert).toList();
  }

  static int[] ints(Object value) {
    return ((List<?>) value)
      .stream()
      .mapToInt(item -> Math.toIntExact((Long) item))
      .toArray();
  }

  static String write(Object value) {
    if (value instanceof Map<?, ?> map) {
      var members = new StringJoiner(",", "{", "}");
      map.forEach((name, member) -> members.add(write(name) + ":" + write(member)));
      return members.toString();
    }
    if (value instanceof List<?> list) return "[" + String.join(",", list(list, Json::write)) + "]";
    boolean quoted = value instanceof String || (value instanceof Double d && !Double.isFinite(d));
    if (!quoted) return String.valueOf(value);
    var out = new StringBuilder("\"");
    for (char each : value.toString().toCharArray()) {
      if (each >= ' ' && each != '"' && each != '\\') out.append(each);
      else out.append("\\u").append(Integer.toHexString(0x10000 | each), 1, 5);
    }
    return out.append('"').toString();
  }

  private IllegalArgumentException unexpected() {
    return new IllegalArgumentException("It is not JSON at position " + at + ".");
  }

  private boolean take(String token) {
    while (at < text.length() && text.charAt(at) <= ' ') at++;
    boolean found = text.startsWith(token, at);
    if (found) at += token.length();
    return found;
  }

  private void expect(String token) {
    if (!take(token)) throw unexpected();
  }

  private void items(String closing, Runnable readOne) {
    if (take(closing)) return;
    do readOne.run(); while (take(","));
    expect(closing);
  }

  private Object value(int depth) {
    if (depth > DEEPEST) throw unexpected();
    if (take("{")) {
      var map = new LinkedHashMap<String, Object>();
      items("}", () -> map.put(memberName(), value(depth + 1)));
      return map;
    }
    if (take("[")) {
      var list = new ArrayList<Object>();
      items("]", () -> list.add(value(depth + 1)));
      return list;
    }
    if (take("\"")) return restOfString();
    if (take("true")) return true;
    if (take("false")) return false;
    return take("null") ? null : number();
  }

  private String memberName() {
    expect("\"");
    var name = restOfString();
    expect(":");
    return name;
  }

  private String restOfString() {
    var out = new StringBuilder();
    for (char each; (each = text.charAt(at++)) != '"'; ) {
      if (each != '\\') out.append(each);
      else if ((each = text.charAt(at++)) != 'u') {
        out.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(each)));
      } else {
        out.append((char) Integer.parseInt(text, at, at + 4, 16));
        at += 4;
      }
    }
    return out.toString();
  }

  private Object number() {
    int start = at;
    while (at < text.length() && "+-.0123456789Ee".indexOf(text.charAt(at)) >= 0) at++;
    var digits = text.substring(start, at);
    if (!INTEGER.matcher(digits).matches()) return Double.parseDouble(digits);
    var integer = new BigInteger(digits);
    return integer.bitLength() < Long.SIZE ? (Object) integer.longValue() : integer;
  }
}
