package tensorwire;

/** The contents of a file, such as a photo, to send as an input. A {@code Path} is streamed. */
public record FileBytes(byte[] contents) {}
