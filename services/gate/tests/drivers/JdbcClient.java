import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Instant;
import java.util.List;
import java.util.Locale;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;

/** The workload of workload.py with JDBC, one thread a session. */
final class JdbcClient implements Runnable {
  private static final long PAUSE_NANOS = 10_000_000;
  private static final List<String> KINDS = List.of("insert", "returning", "read", "transaction");
  private static final String INSERT = "INSERT INTO writes (id) VALUES (?)";
  private static final String READ = "SELECT current_setting('drill.session') WHERE ?::bigint > 0";

  private interface Action {
    String perform() throws SQLException;
  }

  private final Path stop;
  private final String name;
  private final String gate;
  private long id;
  private String place;
  private Connection connection;
  private PreparedStatement insert;
  private PreparedStatement returning;
  private PreparedStatement read;

  private JdbcClient(Path stop, String name, String gate) {
    this.stop = stop;
    this.name = name;
    this.gate = gate;
  }

  public static void main(String[] arguments) {
    for (int number = 1; number < arguments.length; number++) {
      new Thread(new JdbcClient(Path.of(arguments[0]), "jdbc-" + number, arguments[number])).start();
    }
  }

  @Override
  public void run() {
    while (!Files.exists(stop)) {
      if (operation("connect", this::connect).equals("ok")) {
        live();
      } else {
        LockSupport.parkNanos(100 * PAUSE_NANOS);
      }
      disconnect();
    }
    operation("stop", () -> "");
  }

  /** Returns when the session must end. */
  private void live() {
    for (int turn = 0; !Files.exists(stop); turn++) {
      String kind = KINDS.get(turn % KINDS.size());
      String outcome = operation(kind, () -> perform(kind));
      if (outcome.equals("40001") && place.equals("inside")) {
        outcome = operation("rollback", this::rollBack);
      }
      if (!outcome.equals("ok") && !outcome.equals("40001")) {
        return;
      }
      LockSupport.parkNanos(PAUSE_NANOS);
    }
  }

  /** Performs one, logs it and returns its outcome. */
  private String operation(String kind, Action action) {
    id += 2;
    place = "outside";
    double started = now();
    String outcome = "ok";
    String answer;
    try {
      answer = action.perform();
    } catch (SQLException error) {
      outcome = error.getSQLState() == null ? "lost" : error.getSQLState();
      answer = String.valueOf(error.getMessage()).replaceAll("\\s+", " ");
    }
    System.out.print(
        String.format(
            Locale.ROOT,
            "%s\t%s\t%d\t%f\t%f\t%s\t%s\t%s\n",
            name, kind, id, started, now(), place, outcome, answer));
    return outcome;
  }

  private String connect() throws SQLException {
    Properties settings = new Properties();
    for (String key : List.of("user", "password", "sslmode", "sslrootcert")) {
      String value = System.getenv("PG" + key.toUpperCase(Locale.ROOT));
      if (value != null) {
        settings.setProperty(key, value);
      }
    }
    String address = gate + ":" + System.getenv("PGPORT") + "/" + System.getenv("PGDATABASE");
    connection = DriverManager.getConnection("jdbc:postgresql://" + address, settings);
    try (Statement statement = connection.createStatement()) {
      statement.execute("SET drill.session = '" + name + "'");
    }
    // The driver prepares each on the server at its fifth use.
    insert = connection.prepareStatement(INSERT);
    returning = connection.prepareStatement(INSERT + " RETURNING token");
    read = connection.prepareStatement(READ);
    return "";
  }

  private String perform(String kind) throws SQLException {
    connection.setAutoCommit(!kind.equals("transaction"));
    return switch (kind) {
      case "insert" -> write(id);
      case "returning" -> value(returning);
      case "read" -> value(read);
      default -> transaction();
    };
  }

  /** The driver sends BEGIN together with the first statement. */
  private String transaction() throws SQLException {
    place = "inside";
    String token = value(returning);
    LockSupport.parkNanos(PAUSE_NANOS);
    write(id + 1);
    place = "commit";
    connection.commit();
    return token;
  }

  private String rollBack() throws SQLException {
    connection.rollback();
    return "";
  }

  private String write(long number) throws SQLException {
    insert.setLong(1, number);
    return String.valueOf(insert.executeUpdate());
  }

  private String value(PreparedStatement statement) throws SQLException {
    statement.setLong(1, id);
    try (ResultSet rows = statement.executeQuery()) {
      return rows.next() ? rows.getString(1) : "";
    }
  }

  private void disconnect() {
    try {
      if (connection != null) {
        connection.close();
      }
    } catch (SQLException error) {
      System.err.println(name + " could not close its connection: " + error);
    }
  }

  private static double now() {
    Instant now = Instant.now();
    return now.getEpochSecond() + now.getNano() / 1e9;
  }
}
