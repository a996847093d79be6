import com.google.gson.Gson;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.Map;

/** Enqueues emails in one batch. Needs the JDBC driver and Gson: java Producer [count] */
public final class Producer {
    private static final String ENQUEUE =
            "INSERT INTO jobs (queue, type, payload) VALUES ('emails', 'email', ?::jsonb)";

    private Producer() {}

    public static void main(String[] args) throws SQLException {
        int count = args.length > 0 ? Integer.parseUnsignedInt(args[0]) : 10;
        Gson gson = new Gson();
        try (Connection connection = Jobwire.fromEnvironment().getConnection();
                PreparedStatement enqueue = connection.prepareStatement(ENQUEUE)) {
            // The driver sends a large batch in parts, which would otherwise commit one by one.
            connection.setAutoCommit(false);
            for (int n = 1; n <= count; n++) {
                enqueue.setString(1, gson.toJson(Map.of("to", "user" + n + "@example.com")));
                enqueue.addBatch();
            }
            enqueue.executeBatch();
            connection.commit();
        }
        System.out.println("enqueued " + count + " jobs");
    }
}
