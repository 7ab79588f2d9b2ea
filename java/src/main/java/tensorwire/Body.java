package tensorwire;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.EOFException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.Array;
import java.net.http.HttpRequest;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Flow;
import java.util.concurrent.atomic.AtomicLong;

/** A request's bytes, made from arrays and files a chunk at a time, and again at each attempt. */
final class Body implements HttpRequest.BodyPublisher {

  private static final int CHUNK_BYTES = 256 << 10;

  private interface Source {
    /** Fills the buffer with the bytes from `offset` on. */
    void copy(long offset, ByteBuffer into) throws IOException;
  }

  private record Piece(long start, long end, Source source) {}

  private final List<Piece> pieces = new ArrayList<>();
  private long size;

  private Body addSource(long bytes, Source source) {
    pieces.add(new Piece(size, size + bytes, source));
    size += bytes;
    return this;
  }

  Body add(String text) {
    return add(text.getBytes(UTF_8));
  }

  Body add(byte[] bytes) {
    return add(bytes, 1);
  }

  /** The array must start at a multiple of `itemBytes`, so that no chunk ends inside an item. */
  Body add(Object array, int itemBytes) {
    return addSource((long) Array.getLength(array) * itemBytes, (offset, into) ->
      encode(array, (int) (offset / itemBytes), into.remaining() / itemBytes, into)
    );
  }

  Body addFile(Object file) {
    if (file instanceof FileBytes bytes) return add(bytes.contents());
    var path = (Path) file;
    try {
      var facts = Files.readAttributes(path, BasicFileAttributes.class);
      if (!facts.isRegularFile() || !Files.isReadable(path)) {
        throw new FileSystemException(path.toString(), null, "not a regular file that can be read");
      }
      return addSource(facts.size(), (offset, into) -> read(path, offset, into));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static void read(Path path, long offset, ByteBuffer into) throws IOException {
    try (var channel = FileChannel.open(path).position(offset)) {
      while (into.hasRemaining()) {
        if (channel.read(into) < 0) throw new EOFException(path + " shrank while it was sent");
      }
    }
  }

  private static void encode(Object array, int from, int count, ByteBuffer into) {
    into.order(LITTLE_ENDIAN);
    if (array instanceof byte[] bytes) into.put(bytes, from, count);
    else if (array instanceof short[] shorts) into.asShortBuffer().put(shorts, from, count);
    else if (array instanceof int[] ints) into.asIntBuffer().put(ints, from, count);
    else if (array instanceof long[] longs) into.asLongBuffer().put(longs, from, count);
    else if (array instanceof float[] floats) into.asFloatBuffer().put(floats, from, count);
    else if (array instanceof double[] doubles) into.asDoubleBuffer().put(doubles, from, count);
    else for (int i = 0; i < count; i++) into.put((byte) (((boolean[]) array)[from + i] ? 1 : 0));
  }

  private ByteBuffer chunkAt(long start) throws IOException {
    long end = Math.min(size, start + CHUNK_BYTES);
    var chunk = ByteBuffer.allocate((int) (end - start));
    for (var piece : pieces) {
      long from = Math.max(start, piece.start);
      long to = Math.min(end, piece.end);
      if (from >= to) continue;
      piece.source.copy(from - piece.start, chunk.slice((int) (from - start), (int) (to - from)));
    }
    return chunk;
  }

  @Override
  public long contentLength() {
    return size;
  }

  @Override
  public void subscribe(Flow.Subscriber<? super ByteBuffer> subscriber) {
    subscriber.onSubscribe(new Upload(subscriber));
  }

  private final class Upload implements Flow.Subscription {

    private final Flow.Subscriber<? super ByteBuffer> subscriber;
    private final AtomicLong demand = new AtomicLong();
    private volatile boolean ended;
    private long sent;

    Upload(Flow.Subscriber<? super ByteBuffer> subscriber) {
      this.subscriber = subscriber;
    }

    @Override
    public void request(long count) {
      // Whoever raises the demand from 0 meets all of it, so that onNext never runs inside itself.
      if (demand.getAndAdd(Math.min(count, Integer.MAX_VALUE)) > 0) return;
      do sendNext(); while (!ended && demand.decrementAndGet() > 0);
    }

    private void sendNext() {
      try {
        if (sent < size && !ended) subscriber.onNext(chunkAt(sent));
        sent += CHUNK_BYTES;
        if (sent < size || ended) return;
        subscriber.onComplete();
      } catch (IOException error) {
        subscriber.onError(new UncheckedIOException(error));
      }
      ended = true;
    }

    @Override
    public void cancel() {
      ended = true;
    }
  }
}
