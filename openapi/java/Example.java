import java.io.File;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import tensorwire.ApiClient;
import tensorwire.ApiException;
import tensorwire.api.FormsApi;
import tensorwire.api.OpsApi;
import tensorwire.api.PipelinesApi;
import tensorwire.api.ProgramsApi;
import tensorwire.model.*;

/** Calls Tensorwire through the client generated from core.json. Arguments: [in.npy out.npy] */
public class Example {
  public static void main(String[] args) throws Exception {
    var client = new ApiClient();
    client.updateBaseUri(System.getenv().getOrDefault("TENSORWIRE_URL", "http://localhost:8000"));
    var key = System.getenv().getOrDefault("TENSORWIRE_API_KEY", "none");
    client.setRequestInterceptor(request -> request.header("Authorization", "Bearer " + key));
    var ops = new OpsApi(client);

    var x = new Tensor().dtype("float64").shape(List.of(2L, 2L)).data(List.of(4, 2, 2, 2));
    var inverted = ops.runOp("inverse", Map.of("x", x)).getResult();
    System.out.println("inverse " + inverted.getData());

    // base64 holds the little-endian bytes.
    var bytes = ByteBuffer.allocate(32).order(ByteOrder.LITTLE_ENDIAN);
    bytes.asLongBuffer().put(new long[] {1, 2, 3, (1L << 53) + 1});
    var packed = Base64.getEncoder().encodeToString(bytes.array());
    x = new Tensor().dtype("int64").shape(List.of(2L, 2L)).base64(packed);
    var turned = ops.runOp("transpose", Map.of("x", x)).getResult();
    var values = new long[4];
    bytes = ByteBuffer.wrap(Base64.getDecoder().decode(turned.getBase64()));
    bytes.order(ByteOrder.LITTLE_ENDIAN).asLongBuffer().get(values);
    System.out.println("transpose " + Arrays.toString(values));

    // A result can be sent back as it came.
    var pipeline = new PipelineRequest()
        .putInputsItem("a", inverted)
        .addStepsItem(Map.of("id", "square", "op", "matmul", "a", "a", "b", "a"))
        .addStepsItem(Map.of("id", "total", "op", "sum", "x", "square"));
    var outputs = new PipelinesApi(client).pipeline(pipeline).getOutputs();
    System.out.println("pipeline " + outputs.get("total").getData());

    var program = new EvaluateRequest().program("np.trace(a @ a)").putInputsItem("a", inverted);
    outputs = new ProgramsApi(client).evaluate(program).getOutputs();
    System.out.println("program " + outputs.get("result").getData());

    try {
      x = new Tensor().dtype("float64").shape(List.of(2L, 2L)).data(List.of(1, 2, 2, 4));
      ops.runOp("inverse", Map.of("x", x));
    } catch (ApiException error) {
      var problem = client.getObjectMapper().readValue(error.getResponseBody(), Problem.class);
      System.out.println("error " + problem.getStatus() + " " + problem.getCode());
    }

    if (args.length == 2) {
      // In a form, a.npy would be the input a. A lone file serves a program of one input.
      var files = List.of(new File(args[0]));
      var code = "transposé = x.transpose(2, 0, 1)";
      var reply = new FormsApi(client).sendForm("evaluate", files, code, null, null, null);
      Files.move(reply.toPath(), Path.of(args[1]), StandardCopyOption.REPLACE_EXISTING);
    }
  }
}
