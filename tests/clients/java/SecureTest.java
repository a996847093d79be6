import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import java.sql.SQLException;
import java.util.List;
import org.junit.Test;
import org.postgresql.ds.PGSimpleDataSource;

/** Logging in by password over verified TLS. */
public class SecureTest extends JdbcCase {
    @Test
    public void logsIn() throws SQLException {
        assertEquals("verify-full", Jobwire.fromEnvironment().getSslMode());
        assertEquals(List.of("jobwire"), column("SELECT current_user"));
        enqueue(1);
        assertEquals(List.of("ready"), statuses());
    }

    @Test
    public void isRefusedWithAWrongPassword() {
        PGSimpleDataSource source = Jobwire.fromEnvironment();
        source.setPassword("wrong");
        assertEquals("28P01", assertThrows(SQLException.class, source::getConnection).getSQLState());
    }
}
