import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.ParameterMetaData;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Types;
import java.util.List;
import org.junit.Before;
import org.junit.Test;
import org.postgresql.PGResultSetMetaData;

/** What database tools ask the driver, and the driver asks the catalog. */
public class MetaDataTest extends JdbcCase {
    private DatabaseMetaData database;

    @Before
    public void getMetaData() throws SQLException {
        database = connection.getMetaData();
    }

    private static void assertIncludes(ResultSet answer, String labels, String... expected)
            throws SQLException {
        List<String> rows = read(answer, labels.split(" "));
        assertTrue(rows + " lacks some of " + List.of(expected), rows.containsAll(List.of(expected)));
    }

    @Test
    public void productAndLimits() throws SQLException {
        assertTrue(database.getDatabaseMajorVersion() >= 15);
        assertEquals("jobwire", database.getUserName());
        assertEquals(Connection.TRANSACTION_READ_COMMITTED, database.getDefaultTransactionIsolation());
        assertEquals("public", connection.getSchema());
    }

    @Test
    public void maxNameLength() throws SQLException {
        assertEquals(63, database.getMaxColumnNameLength());
    }

    @Test
    public void maxIndexKeys() throws SQLException {
        assertEquals(32, database.getMaxColumnsInIndex());
    }

    @Test
    public void clientInfo() throws SQLException {
        connection.setClientInfo("ApplicationName", "mailer");
        assertEquals("mailer", connection.getClientInfo("ApplicationName"));
        assertIncludes(database.getClientInfoProperties(), "NAME", "ApplicationName");
    }

    @Test
    public void catalogs() throws SQLException {
        assertIncludes(database.getCatalogs(), "TABLE_CAT", connection.getCatalog());
    }

    @Test
    public void schemas() throws SQLException {
        assertIncludes(database.getSchemas(), "TABLE_SCHEM", "information_schema", "pg_catalog", "public");
    }

    @Test
    public void tables() throws SQLException {
        assertIncludes(database.getTables(null, "public", "%", new String[] {"TABLE", "VIEW"}),
                "TABLE_NAME TABLE_TYPE", "jobs TABLE", "failed_jobs VIEW");
        assertIncludes(database.getTables(null, null, null, null),
                "TABLE_NAME TABLE_TYPE", "jobs_pkey INDEX", "pg_class SYSTEM TABLE");
    }

    @Test
    public void columns() throws SQLException {
        assertIncludes(database.getColumns(null, "public", "jobs", "%"),
                "ORDINAL_POSITION COLUMN_NAME TYPE_NAME DATA_TYPE IS_NULLABLE",
                "1 id bigserial " + Types.BIGINT + " NO",
                "4 payload jsonb " + Types.OTHER + " NO",
                "7 run_at timestamptz " + Types.TIMESTAMP + " NO",
                "13 timeout interval " + Types.OTHER + " YES");
        assertIncludes(database.getColumns(null, null, "jobs", "max_attempts"), "COLUMN_DEF", "25");
        assertIncludes(database.getColumns(null, "public", null, null),
                "TABLE_NAME COLUMN_NAME DATA_TYPE", "workers channels " + Types.ARRAY);
    }

    @Test
    public void primaryKeys() throws SQLException {
        assertEquals(List.of("id 1 jobs_pkey"),
                read(database.getPrimaryKeys(null, "public", "jobs"), "COLUMN_NAME", "KEY_SEQ", "PK_NAME"));
    }

    @Test
    public void bestRowIdentifier() throws SQLException {
        assertIncludes(database.getBestRowIdentifier(null, "public", "jobs", 0, false),
                "COLUMN_NAME", "id");
    }

    @Test
    public void indexes() throws SQLException {
        assertIncludes(database.getIndexInfo(null, "public", "jobs", false, true),
                "INDEX_NAME ORDINAL_POSITION COLUMN_NAME NON_UNIQUE ASC_OR_DESC", "jobs_pkey 1 id f A");
    }

    @Test
    public void thereAreNoForeignKeys() throws SQLException {
        assertFalse(database.getImportedKeys(null, "public", "jobs").next());
        assertFalse(database.getExportedKeys(null, "public", "jobs").next());
        assertFalse(database.getCrossReference(null, "public", "jobs", null, "public", "job_errors").next());
    }

    @Test
    public void tablePrivileges() throws SQLException {
        assertIncludes(database.getTablePrivileges(null, "public", "jobs"),
                "TABLE_NAME PRIVILEGE", "jobs SELECT", "jobs INSERT");
    }

    @Test
    public void columnPrivileges() throws SQLException {
        assertIncludes(database.getColumnPrivileges(null, "public", "jobs", "payload"),
                "COLUMN_NAME PRIVILEGE", "payload SELECT");
    }

    @Test
    public void types() throws SQLException {
        assertIncludes(database.getTypeInfo(), "TYPE_NAME DATA_TYPE",
                "int8 " + Types.BIGINT, "jsonb " + Types.OTHER, "_text " + Types.ARRAY);
    }

    @Test
    public void thereAreNoUserDefinedTypes() throws SQLException {
        assertFalse(database.getUDTs(null, "public", "%", new int[] {Types.DISTINCT}).next());
    }

    @Test
    public void functions() throws SQLException {
        assertIncludes(database.getFunctions(null, null, "ack%"), "FUNCTION_NAME", "ack", "ack_all");
    }

    @Test
    public void functionColumns() throws SQLException {
        assertIncludes(database.getFunctionColumns(null, null, "ack", "%"),
                "COLUMN_NAME TYPE_NAME", "returnValue bool", "receipt text", "result jsonb");
    }

    @Test
    public void thereAreNoProcedures() throws SQLException {
        assertFalse(database.getProcedures(null, "public", "%").next());
    }

    @Test
    public void keywords() throws SQLException {
        List<String> keywords = List.of(database.getSQLKeywords().split(","));
        assertTrue(keywords.toString(), keywords.containsAll(List.of("limit", "returning")));
    }

    @Test
    public void catalogTypesAreTheSameInTextAndBinary() throws SQLException {
        String sql = "SELECT attrelid::regclass AS relation, attname, atttypid, attnum, attstorage,"
                + " attnotnull, ARRAY[atttypid] AS oids FROM pg_attribute"
                + " WHERE attrelid = ?::regclass AND attnum = 1";
        for (int run = 0; run < RUNS_TO_BINARY; run++) {
            try (PreparedStatement select = prepare(sql, "jobs")) {
                ResultSet id = select.executeQuery();
                assertTrue(id.next());
                assertEquals("jobs", id.getString("relation"));
                assertEquals("id", id.getString("attname"));
                assertEquals(20, id.getLong("atttypid"));
                assertEquals(1, id.getShort("attnum"));
                assertEquals("p", id.getString("attstorage"));
                assertTrue(id.getBoolean("attnotnull"));
                assertArrayEquals(new Long[] {20L}, (Object[]) id.getArray("oids").getArray());
            }
        }
    }

    @Test
    public void parametersAreDescribed() throws SQLException {
        try (PreparedStatement insert = prepare("INSERT INTO jobs (type, payload) VALUES (?, ?)")) {
            ParameterMetaData parameters = insert.getParameterMetaData();
            assertEquals(Types.VARCHAR, parameters.getParameterType(1));
            assertEquals("jsonb", parameters.getParameterTypeName(2));
        }
    }

    @Test
    public void resultTypesAreDescribed() throws SQLException {
        try (PreparedStatement select = prepare("SELECT id, payload, run_at FROM jobs")) {
            ResultSetMetaData columns = select.getMetaData();
            assertEquals(Types.BIGINT, columns.getColumnType(1));
            assertEquals("jsonb", columns.getColumnTypeName(2));
            assertEquals("java.sql.Timestamp", columns.getColumnClassName(3));
        }
    }

    @Test
    public void resultColumnsAreTracedToTheirTable() throws SQLException {
        try (PreparedStatement select = prepare("SELECT type AS kind, strand, 1 FROM jobs")) {
            ResultSetMetaData columns = select.executeQuery().getMetaData();
            assertEquals("jobs", columns.getTableName(1));
            assertEquals("type", columns.unwrap(PGResultSetMetaData.class).getBaseColumnName(1));
            assertEquals(ResultSetMetaData.columnNoNulls, columns.isNullable(1));
            assertEquals(ResultSetMetaData.columnNullable, columns.isNullable(2));
            assertEquals("", columns.getTableName(3));
        }
    }
}
