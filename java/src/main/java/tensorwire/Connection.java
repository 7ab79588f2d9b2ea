package tensorwire;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Function;

/** Sends messages to one server, with its key, timeout and retries. */
final class Connection {

  private static final long FIRST_PAUSE_MILLIS = 100;
  private static final long LONGEST_PAUSE_MILLIS = 10_000;
  private static final Duration LONGEST_TIMEOUT = Duration.ofDays(365);
  private static final String LIVENESS_PATH = "/health/live";

  private final HttpClient http;
  private final String url;
  private final Map<String, String> headers;
  private final Duration timeout;
  private final int retries;
  private volatile boolean reached;

  /** How long the server remembers a write's Idempotency-Key, or null until it has been asked. */
  private volatile Long windowMillis;

  Connection(
    HttpClient http,
    String url,
    Map<String, String> headers,
    Duration timeout,
    int retries
  ) {
    this.http = http;
    this.url = url;
    this.headers = headers;
    this.timeout = timeout;
    this.retries = retries;
  }

  Outputs outputs(Message message) {
    return send(message, reply -> Outputs.from(Safetensors.read(reply)));
  }

  <T> T send(Message message, Function<Received, T> read) {
    long repeatableUntil = 0;
    if (message.writes) {
      message.headers.put("Idempotency-Key", UUID.randomUUID().toString());
      // Half of the window is left for the repeat to arrive in.
      repeatableUntil = System.currentTimeMillis() + repeatWindowMillis(message.timeout) / 2;
    }
    boolean inDoubt = false;
    long backoff = FIRST_PAUSE_MILLIS;
    for (int failures = 0; ; failures++) {
      try {
        return attempt(message, read);
      } catch (Failure failure) {
        inDoubt |= message.writes && failure.mayBeApplied;
        long jittered = ThreadLocalRandom.current().nextLong(backoff / 2, backoff);
        long pause = Math.min(failure.retryAfterMillis + jittered, LONGEST_PAUSE_MILLIS);
        boolean tooLate = inDoubt && System.currentTimeMillis() + pause >= repeatableUntil;
        if (!failure.passing || failures >= retries || tooLate) throw failure.toError(inDoubt);
        backoff = Math.min(2 * backoff, LONGEST_PAUSE_MILLIS);
        sleep(pause);
      }
    }
  }

  private static void sleep(long millis) {
    try {
      Thread.sleep(millis);
    } catch (InterruptedException interruption) {
      Thread.currentThread().interrupt();
    }
  }

  /** It asks before the first write. After a doubtful one, a newer server might answer. */
  private long repeatWindowMillis(Duration timeout) {
    if (windowMillis == null && retries > 0) {
      var question = new Message("GET", LIVENESS_PATH, new Option[0], List.of());
      question.timeout = timeout;
      try {
        attempt(question, reply -> null);
      } catch (Failure unanswered) {
        return 0;
      }
    }
    return windowMillis == null ? 0 : windowMillis;
  }

  private <T> T attempt(Message message, Function<Received, T> read) throws Failure {
    if (Thread.currentThread().isInterrupted()) throw Failure.cancelled(null, false);
    HttpResponse<Received> response;
    try {
      response = exchange(message);
    } catch (IOException cause) {
      throw Failure.noReply(url, cause, reached);
    } catch (InterruptedException cause) {
      Thread.currentThread().interrupt();
      throw Failure.cancelled(cause, true);
    }
    reached = true;
    if (response.statusCode() / 100 != 2) throw Failure.badReply(response);
    if (message.writes || message.path.equals(LIVENESS_PATH)) {
      windowMillis = Failure.millisIn(response, "Idempotency-Window");
    }
    try {
      return read.apply(response.body());
    } catch (UncheckedIOException local) {
      throw local;
    } catch (RuntimeException cause) {
      throw Failure.foreignReply(response, cause);
    }
  }

  private HttpResponse<Received> exchange(Message message)
    throws IOException, InterruptedException {
    var asked = message.timeout == null ? timeout : message.timeout;
    var limit = asked.compareTo(LONGEST_TIMEOUT) < 0 ? asked : LONGEST_TIMEOUT;
    long deadline = System.nanoTime() + limit.toNanos();
    var request = HttpRequest.newBuilder(URI.create(url + message.path)).timeout(limit);
    headers.forEach(request::setHeader);
    message.headers.forEach(request::setHeader);
    var file = message.destination;
    try {
      if (file != null) Files.write(file, new byte[0]);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    // The request's own timeout ends once the reply begins.
    return http.send(request.method(message.method, message.body).build(), head ->
      new Received(deadline - System.nanoTime(), head.statusCode() == 200 ? file : null)
    );
  }
}
