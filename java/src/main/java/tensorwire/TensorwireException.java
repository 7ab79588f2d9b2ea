package tensorwire;

import java.util.List;
import java.util.Map;

/** A refusal by the server or by this client, or a request that got no answer. */
public final class TensorwireException extends RuntimeException {

  private static final long serialVersionUID = 1L;

  @SuppressWarnings("serial") // It holds only what JSON gives.
  private final Map<String, Object> problem;

  private final int status;

  TensorwireException(Map<String, Object> problem, int status, Throwable cause) {
    super(problem.get("code") + ": " + problem.get("detail"), cause);
    this.problem = problem;
    this.status = status;
  }

  TensorwireException(String code, String detail, int status, Throwable cause) {
    this(Map.of("code", code, "detail", detail), status, cause);
  }

  TensorwireException(String code, String detail) {
    this(code, detail, 0, null);
  }

  static TensorwireException refusal(String code, String pointer, String problem) {
    var detail = pointer.substring(1).replace('/', '.') + " " + problem;
    return new TensorwireException(
      Map.of("code", code, "detail", detail, "pointer", pointer),
      0,
      null
    );
  }

  /**
   * For programs, such as {@code SHAPE_MISMATCH}. With no answer it is {@code CONNECTION_FAILED},
   * {@code TIMEOUT} or {@code CANCELLED}, or {@code WRITE_UNCERTAIN} if a write may have been
   * applied.
   */
  public String code() {
    return (String) problem.get("code");
  }

  /** For people. */
  public String detail() {
    return (String) problem.get("detail");
  }

  /** The JSON pointer of the field at fault, or null. */
  public String pointer() {
    return (String) problem.get("pointer");
  }

  /** The values involved, such as {@code line}. Whole numbers are Long. */
  public Map<String, Object> context() {
    return Json.object(problem.get("context") == null ? Map.of() : problem.get("context"));
  }

  /** The lines that a program printed before it failed. */
  public List<String> messages() {
    return Json.list(problem.get("messages"), String.class::cast);
  }

  /** The HTTP status, or 0 if there was no reply. */
  public int status() {
    return status;
  }

  /** Names the request in the server's log, or is null. */
  public String requestId() {
    return (String) problem.get("request_id");
  }
}
