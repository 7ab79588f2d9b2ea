import java.util.ArrayList;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import java.util.Scanner;
import tensorwire.Tensorwire;

/** Times the Java client. */
public class Timer {

  static double turn(Tensorwire client, int elements, double seconds) {
    var x = new float[elements];
    Arrays.fill(x, 1);
    var times = new ArrayList<Double>();
    long end = System.nanoTime() + (long) (seconds * 1e9);
    float[] negated;
    do {
      long start = System.nanoTime();
      negated = client.evaluate("-x", Map.of("x", x)).result().floats();
      times.add((System.nanoTime() - start) / 1e9);
    } while (System.nanoTime() < end);
    Arrays.fill(x, -1);
    if (!Arrays.equals(negated, x)) throw new AssertionError("The result is wrong.");
    times.sort(null);
    return times.get(times.size() / 2);
  }

  public static void main(String[] arguments) {
    var client = Tensorwire.at(arguments[0]);
    var turns = new Scanner(System.in).useLocale(Locale.ROOT);
    while (turns.hasNext()) System.out.println(turn(client, turns.nextInt(), turns.nextDouble()));
  }
}
