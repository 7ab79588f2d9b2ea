package tensorwire;

import java.net.URI;
import java.net.http.HttpClient;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.StringJoiner;

/**
 * Calls one server over reused connections. Arrays go in and come out, and travel in binary.
 *
 * <p>An input is a {@link Tensor}, whatever {@link Tensor#of(Object)} takes, or a file: a {@code
 * Path} or {@link FileBytes}. Leave its array unchanged until the call returns. Threads may share a
 * client, and interrupting one cancels its call. A failure is a {@link TensorwireException}.
 */
public final class Tensorwire {

  private final Connection connection;

  private Tensorwire(Connection connection) {
    this.connection = connection;
  }

  /** A client with the default settings. The URL may end in a path prefix. */
  public static Tensorwire at(String url) {
    return builder(url).build();
  }

  public static Builder builder(String url) {
    return new Builder(url);
  }

  /** The entries that the server keeps. */
  public Store store() {
    return new Store(connection);
  }

  /** Runs NumPy code. Its options are {@code outputs} and {@code seed}. */
  public Outputs evaluate(String program, Map<String, ?> inputs, Option... options) {
    var message = new Message("POST", "/v1/evaluate/binary", options, List.of("outputs", "seed"));
    message.set("program", Objects.requireNonNull(program, "program"));
    return connection.outputs(message.withTensors(inputs, "/inputs"));
  }

  /** Runs one op. The fields are its tensors and its parameters, and null leaves one out. */
  public Outputs run(String op, Map<String, ?> fields, Option... options) {
    var tensors = new LinkedHashMap<String, Object>();
    var query = new StringJoiner("&", "?", "").setEmptyValue("");
    fields.forEach((name, value) -> {
      var items = Values.itemsOf(value);
      if (value instanceof String || value instanceof DType) {
        query.add(Message.encode(name) + "=" + Message.encode(value.toString()));
      } else if (name.equals("tensors") && items != null) {
        for (int i = 0; i < items.size(); i++) tensors.put(name + "." + i, items.get(i));
      } else if (value != null) tensors.put(name, value);
    });
    var path = "/v1/ops/" + Message.pathPart(op, "op") + "/binary" + query;
    return connection.outputs(
      new Message("POST", path, options, List.of()).withTensors(tensors, "")
    );
  }

  /** A client's settings. */
  public static final class Builder {

    private final String url;
    private final Map<String, String> headers = new LinkedHashMap<>();
    private Duration timeout = Duration.ofMinutes(2);
    private int retries = 4;
    private HttpClient http;

    private Builder(String given) {
      url = (given.contains("://") ? given.strip() : "http://" + given.strip()).replaceAll(
        "/+$",
        ""
      );
      if (
        !url.matches("(?i)https?://[^/@?#\\s]+(/[^?#\\s]*)?") || URI.create(url).getHost() == null
      ) {
        throw new IllegalArgumentException(
          "The URL must be an http or https one, with no user or query."
        );
      }
    }

    /** Sent as a bearer key. Null or an empty text is none. */
    public Builder apiKey(String key) {
      return key == null || key.isBlank() ? this : header("Authorization", "Bearer " + key.strip());
    }

    /** Sent with every request. */
    public Builder header(String name, String value) {
      // The JDK would show the secret in its message, or send a question mark for a letter.
      if (!value.matches("[ -~]*")) {
        throw new IllegalArgumentException("The header " + name + " must be printable ASCII.");
      }
      headers.put(name, value);
      return this;
    }

    /** The longest that one attempt may take. The default is two minutes. */
    public Builder timeout(Duration timeout) {
      this.timeout = Objects.requireNonNull(timeout, "timeout");
      return this;
    }

    /** The attempts after the first. The default is 4. */
    public Builder retries(int retries) {
      this.retries = retries;
      return this;
    }

    /** Your own, for certificates or a proxy. It must not follow redirects. */
    public Builder httpClient(HttpClient http) {
      this.http = http;
      return this;
    }

    public Tensorwire build() {
      // A pool of threads would cost each request several hand-overs.
      var own = HttpClient.newBuilder()
        .version(HttpClient.Version.HTTP_1_1)
        .executor(Runnable::run);
      var client = http != null ? http : own.build();
      return new Tensorwire(new Connection(client, url, Map.copyOf(headers), timeout, retries));
    }
  }
}
