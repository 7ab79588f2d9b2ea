package tensorwire;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.Array;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Flow;
import java.util.concurrent.TimeUnit;

/** A reply's body. The JDK's own readers have no timeout, and join it into one array of 2 GiB. */
final class Received implements HttpResponse.BodySubscriber<Received> {

  private static final int STAGING_BYTES = 64 << 10;
  private static final int SPILL_BYTES = 4 << 20;

  private final CompletableFuture<Received> whole = new CompletableFuture<>();
  private final ArrayDeque<ByteBuffer> chunks = new ArrayDeque<>();
  private final Path file;
  private long available;

  /** Given a file, it appends the body to that and keeps none of it. */
  Received(long timeoutNanos, Path file) {
    this.file = file;
    whole.orTimeout(timeoutNanos, TimeUnit.NANOSECONDS);
  }

  @Override
  public CompletionStage<Received> getBody() {
    return whole;
  }

  @Override
  public void onSubscribe(Flow.Subscription subscription) {
    whole.whenComplete((body, error) -> {
      if (error != null) subscription.cancel();
    });
    subscription.request(Long.MAX_VALUE);
  }

  @Override
  public void onNext(List<ByteBuffer> buffers) {
    chunks.addAll(buffers);
    for (var buffer : buffers) available += buffer.remaining();
    if (available >= SPILL_BYTES) spill();
  }

  @Override
  public void onError(Throwable error) {
    whole.completeExceptionally(error);
  }

  @Override
  public void onComplete() {
    spill();
    whole.complete(this);
  }

  private void spill() {
    if (file == null) return;
    try {
      Files.write(file, (byte[]) take(byte.class, (int) available, 1), StandardOpenOption.APPEND);
    } catch (IOException error) {
      onError(new UncheckedIOException(error));
    }
  }

  boolean isEmpty() {
    return available == 0;
  }

  Map<String, Object> json() {
    var text = (byte[]) take(byte.class, Math.toIntExact(available), 1);
    return Json.object(Json.parse(new String(text, UTF_8)));
  }

  /** The next items, in a new array. */
  Object take(Class<?> component, int count, int itemBytes) {
    long bytes = (long) count * itemBytes;
    if (bytes > available) throw new IllegalArgumentException("It is cut short.");
    available -= bytes;
    var array = Array.newInstance(component, count);
    // An item may lie across two chunks.
    var staging = ByteBuffer.allocate((int) Math.min(bytes, STAGING_BYTES)).order(LITTLE_ENDIAN);
    for (int done = 0, items; done < count; done += items) {
      items = Math.min(count - done, STAGING_BYTES / itemBytes);
      fill(staging.clear().limit(items * itemBytes));
      decode(staging.flip(), array, done, items);
    }
    return array;
  }

  private void fill(ByteBuffer into) {
    while (into.hasRemaining()) {
      var chunk = chunks.getFirst();
      int bytes = Math.min(chunk.remaining(), into.remaining());
      into.put(chunk.slice(chunk.position(), bytes));
      if (!chunk.position(chunk.position() + bytes).hasRemaining()) chunks.removeFirst();
    }
  }

  private static void decode(ByteBuffer from, Object array, int at, int count) {
    if (array instanceof byte[] bytes) from.get(bytes, at, count);
    else if (array instanceof short[] shorts) from.asShortBuffer().get(shorts, at, count);
    else if (array instanceof int[] ints) from.asIntBuffer().get(ints, at, count);
    else if (array instanceof long[] longs) from.asLongBuffer().get(longs, at, count);
    else if (array instanceof float[] floats) from.asFloatBuffer().get(floats, at, count);
    else if (array instanceof double[] doubles) from.asDoubleBuffer().get(doubles, at, count);
    else for (int i = 0; i < count; i++) ((boolean[]) array)[at + i] = from.get() != 0;
  }
}
