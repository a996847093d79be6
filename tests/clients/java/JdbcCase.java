import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.rules.TestName;

/** Gives each test a connection with the driver's defaults, and a queue of its own. */
public abstract class JdbcCase {
    /** The driver prepares a statement on its fifth run, and asks for binary from the sixth. */
    static final int RUNS_TO_BINARY = 7;

    @Rule public final TestName test = new TestName();
    Connection connection;
    String queue;

    @Before
    public void connect() throws SQLException {
        connection = Jobwire.fromEnvironment().getConnection();
        queue = test.getMethodName();
    }

    @After
    public void disconnect() throws SQLException {
        connection.close();
    }

    PreparedStatement prepare(String sql, Object... values) throws SQLException {
        PreparedStatement statement = connection.prepareStatement(sql);
        for (int i = 0; i < values.length; i++) {
            statement.setObject(i + 1, values[i]);
        }
        return statement;
    }

    void execute(String sql, Object... values) throws SQLException {
        try (PreparedStatement statement = prepare(sql, values)) {
            statement.execute();
        }
    }

    List<String> column(String sql, Object... values) throws SQLException {
        try (PreparedStatement statement = prepare(sql, values);
                ResultSet rows = statement.executeQuery()) {
            return read(rows, rows.getMetaData().getColumnLabel(1));
        }
    }

    /** Each row's values under those labels, joined by spaces. */
    static List<String> read(ResultSet rows, String... labels) throws SQLException {
        List<String> lines = new ArrayList<>();
        while (rows.next()) {
            StringJoiner line = new StringJoiner(" ");
            for (String label : labels) {
                line.add(rows.getString(label));
            }
            lines.add(line.toString());
        }
        return lines;
    }

    void enqueue(int count) throws SQLException {
        execute("INSERT INTO jobs (queue, type, priority)"
                + " SELECT ?, 'email', n FROM generate_series(1, ?) n", queue, count);
    }

    List<String> statuses() throws SQLException {
        return column("SELECT status FROM jobs WHERE queue = ? ORDER BY id", queue);
    }
}
