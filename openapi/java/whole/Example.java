import java.net.http.HttpRequest;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import tensorwire.ApiClient;
import tensorwire.api.*;
import tensorwire.model.*;

/** Uses the names that the whole spec gives to each op. Arguments: [in.npy out.npy] */
public class Example {
  public static void main(String[] args) throws Exception {
    var environment = System.getenv();
    var bearer = "Bearer " + environment.getOrDefault("TENSORWIRE_API_KEY", "none");
    var client = new ApiClient().setRequestInterceptor(r -> r.header("Authorization", bearer));
    client.updateBaseUri(environment.getOrDefault("TENSORWIRE_URL", "http://localhost:8000"));

    var x = new Tensor().dtype("float64").shape(List.of(2L, 2L)).data(List.of(4, 2, 2, 2));
    var inverted = new OpsApi(client).inverse(new InverseRequest().x(x)).getResult();
    var square = new MatmulStep().id("square").op(MatmulStep.OpEnum.MATMUL).a("a").b("a");
    var total = new SumStep().id("total").op(SumStep.OpEnum.SUM).x("square");
    var pipeline = new PipelineRequest()
        .putInputsItem("a", inverted)
        .steps(List.of(new Step(square), new Step(total)));
    var outputs = new PipelinesApi(client).pipeline(pipeline).getOutputs();
    System.out.println("pipeline " + outputs.get("total").getData());

    if (args.length == 2) {
      // The generated method sends the file's name as JSON, so put the bytes in its place.
      var source = Path.of(args[0]);
      var body = HttpRequest.BodyPublishers.ofFile(source);
      client.setRequestInterceptor(client.getRequestInterceptor().andThen(r -> r.POST(body)));
      var reply = new BinaryApi(client).transposeBinary(source.toFile(), "2,0,1");
      Files.move(reply.toPath(), Path.of(args[1]), StandardCopyOption.REPLACE_EXISTING);
    }
  }
}
