package tensorwire;

import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;

/** What a program or an op gave: its tensors by name, and the lines that it printed. */
public record Outputs(Map<String, Tensor> tensors, List<String> messages) {
  public Tensor get(String name) {
    if (tensors.containsKey(name)) return tensors.get(name);
    throw new NoSuchElementException("The outputs are " + tensors.keySet() + ", with no " + name);
  }

  /** The output of an op that has one, or of a program that ends in an expression. */
  public Tensor result() {
    return get("result");
  }

  static Outputs from(Safetensors file) {
    var messages = Json.parse(file.metadata().getOrDefault("messages", "[]"));
    return new Outputs(file.tensors(), Json.list(messages, String.class::cast));
  }
}
