import java.io.File;
import java.net.http.HttpRequest;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import tensorwire.ApiClient;
import tensorwire.ApiException;
import tensorwire.api.BinaryApi;
import tensorwire.api.FormsApi;
import tensorwire.api.OpsApi;
import tensorwire.api.PipelinesApi;
import tensorwire.api.ProgramsApi;
import tensorwire.model.*;

/** Calls Tensorwire through the generated client. Arguments: [in.npy out.npy [centred.npy]] */
public class Example {
  public static void main(String[] args) throws Exception {
    var client = new ApiClient();
    client.updateBaseUri(System.getenv().getOrDefault("TENSORWIRE_URL", "http://localhost:8000"));
    var key = System.getenv().getOrDefault("TENSORWIRE_API_KEY", "none");
    client.setRequestInterceptor(request -> request.header("Authorization", "Bearer " + key));
    var ops = new OpsApi(client);

    var x = new Tensor().dtype("float64").shape(List.of(2L, 2L)).data(List.of(4, 2, 2, 2));
    var inverted = ops.inverse(new InverseRequest().x(x)).getResult();
    System.out.println("inverse " + inverted.getData());

    // base64 holds the little-endian bytes.
    var bytes = ByteBuffer.allocate(32).order(ByteOrder.LITTLE_ENDIAN);
    bytes.asLongBuffer().put(new long[] {1, 2, 3, (1L << 53) + 1});
    var packed = Base64.getEncoder().encodeToString(bytes.array());
    x = new Tensor().dtype("int64").shape(List.of(2L, 2L)).base64(packed);
    var turned = ops.transpose(new TransposeRequest().x(x)).getResult();
    var values = new long[4];
    bytes = ByteBuffer.wrap(Base64.getDecoder().decode(turned.getBase64()));
    bytes.order(ByteOrder.LITTLE_ENDIAN).asLongBuffer().get(values);
    System.out.println("transpose " + Arrays.toString(values));

    // A result can be sent back as it came.
    var square = new MatmulStep().id("square").op(MatmulStep.OpEnum.MATMUL).a("a").b("a");
    var total = new SumStep().id("total").op(SumStep.OpEnum.SUM).x("square");
    var pipeline = new PipelineRequest()
        .putInputsItem("a", inverted)
        .steps(List.of(new Step(square), new Step(total)));
    var outputs = new PipelinesApi(client).pipeline(pipeline).getOutputs();
    System.out.println("pipeline " + outputs.get("total").getData());

    var program = new EvaluateRequest().program("np.trace(a @ a)").putInputsItem("a", inverted);
    outputs = new ProgramsApi(client).evaluate(program).getOutputs();
    System.out.println("program " + outputs.get("result").getData());

    try {
      x = new Tensor().dtype("float64").shape(List.of(2L, 2L)).data(List.of(1, 2, 2, 4));
      ops.inverse(new InverseRequest().x(x));
    } catch (ApiException error) {
      var problem = client.getObjectMapper().readValue(error.getResponseBody(), Problem.class);
      System.out.println("error " + problem.getStatus() + " " + problem.getCode());
    }

    if (args.length == 3) {
      // In a form, a.npy would be the input a. A lone file serves a program of one input.
      var files = List.of(new File(args[0]));
      var centre = "centré = x - x.mean(axis=0)";
      var reply = new FormsApi(client).sendForm("evaluate", files, centre, null, null);
      Files.move(reply.toPath(), Path.of(args[2]), StandardCopyOption.REPLACE_EXISTING);
    }

    if (args.length >= 2) {
      // The generated method sends the file's name as JSON, so put the bytes in its place.
      var source = Path.of(args[0]);
      var body = HttpRequest.BodyPublishers.ofFile(source);
      client.setRequestInterceptor(client.getRequestInterceptor().andThen(r -> r.POST(body)));
      var reply = new BinaryApi(client).transposeBinary(source.toFile(), "2,0,1");
      Files.move(reply.toPath(), Path.of(args[1]), StandardCopyOption.REPLACE_EXISTING);
    }
  }
}
