package tensorwire;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.ConnectException;
import java.net.http.HttpConnectTimeoutException;
import java.net.http.HttpResponse;
import java.net.http.HttpTimeoutException;
import java.util.List;
import java.util.concurrent.TimeoutException;
import javax.net.ssl.SSLHandshakeException;

/** Why an attempt failed, and so whether another is of use and is safe. */
final class Failure extends Exception {

  private static final long serialVersionUID = 1L;

  private final RuntimeException error;

  /** Whether it may go otherwise next time. */
  final boolean passing;

  final boolean mayBeApplied;
  long retryAfterMillis;

  Failure(RuntimeException error, boolean passing, boolean mayBeApplied) {
    super(null, null, false, false);
    this.error = error;
    this.passing = passing;
    this.mayBeApplied = mayBeApplied;
  }

  /** The error that ends a call. Once a write is in doubt, a later refusal settles nothing. */
  RuntimeException toError(boolean inDoubt) {
    var code = error instanceof TensorwireException known ? known.code() : "";
    if (!inDoubt || code.equals("ALREADY_APPLIED") || code.equals("WRITE_UNCERTAIN")) return error;
    var detail =
      "The write may have been applied; read the entry to find out. " + error.getMessage();
    return new TensorwireException("WRITE_UNCERTAIN", detail, 0, error);
  }

  static long millisIn(HttpResponse<?> response, String header) {
    var seconds = response.headers().firstValue(header).orElse("");
    return seconds.matches("[0-9]{1,9}") ? 1000 * Long.parseLong(seconds) : 0;
  }

  private Failure after(HttpResponse<?> response) {
    retryAfterMillis = millisIn(response, "Retry-After");
    return this;
  }

  static Failure badReply(HttpResponse<Received> response) {
    TensorwireException error;
    try {
      error = new TensorwireException(response.body().json(), response.statusCode(), null);
      if (error.code() == null || error.detail() == null) return foreignReply(response, null);
    } catch (RuntimeException noProblemDocument) {
      return foreignReply(response, null);
    }
    // nginx words its own errors as the service does, but never calls a doubtful write OVERLOADED.
    boolean uncertain = error.code().equals("WRITE_UNCERTAIN");
    boolean busy = List.of("OVERLOADED", "RATE_LIMITED").contains(error.code());
    return new Failure(error, uncertain || busy, uncertain).after(response);
  }

  /** For an answer that is not the service's own, such as a proxy's. */
  static Failure foreignReply(HttpResponse<?> response, Throwable cause) {
    int status = response.statusCode();
    var code = switch (status) {
      case 401 -> "UNAUTHORIZED";
      case 404 -> "NOT_FOUND";
      case 413 -> "BODY_TOO_LARGE";
      case 429, 502, 503 -> "OVERLOADED";
      case 504 -> "DEADLINE_EXCEEDED";
      default -> "INTERNAL";
    };
    var detail = "The answer, with status " + status + ", is not Tensorwire's; ";
    var advice = "check the URL, and any proxy on the way.";
    var error = new TensorwireException(code, detail + advice, status, cause);
    return new Failure(error, code.equals("OVERLOADED"), status < 300 || status >= 500).after(
      response
    );
  }

  /** A server that was `reached` may be restarting. One that never was is a wrong address. */
  static Failure noReply(String url, IOException cause, boolean reached) {
    var local = causeOf(cause, UncheckedIOException.class);
    if (local != null) return new Failure(local, false, false);
    boolean connected = !(
      cause instanceof ConnectException ||
      cause instanceof HttpConnectTimeoutException ||
      cause instanceof SSLHandshakeException
    );
    var detail = "The server at " + url + " did not answer";
    if (cause instanceof HttpTimeoutException || causeOf(cause, TimeoutException.class) != null) {
      return new Failure(
        new TensorwireException("TIMEOUT", detail + " in time.", 0, cause),
        false,
        connected
      );
    }
    detail += " (" + cause + "). Check that it is running.";
    var error = new TensorwireException("CONNECTION_FAILED", detail, 0, cause);
    return new Failure(error, connected || reached, connected);
  }

  static Failure cancelled(Throwable cause, boolean mayBeApplied) {
    var error = new TensorwireException("CANCELLED", "The thread was interrupted.", 0, cause);
    return new Failure(error, false, mayBeApplied);
  }

  private static <T> T causeOf(Throwable error, Class<T> kind) {
    while (error != null && !kind.isInstance(error)) error = error.getCause();
    return kind.cast(error);
  }
}
