package tensorwire;

/** Lends the driver the client's own JSON, since the JDK has none. */
public final class OpenJson {

  private OpenJson() {}

  public static Object parse(String text) {
    return Json.parse(text);
  }

  public static String write(Object value) {
    return Json.write(value);
  }
}
