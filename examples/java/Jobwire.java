import java.net.URI;
import org.postgresql.ds.PGSimpleDataSource;

/** Connects by a postgres:// URL, which JDBC does not read itself. */
final class Jobwire {
    private Jobwire() {}

    static PGSimpleDataSource fromEnvironment() {
        String url = System.getenv("JOBWIRE_URL");
        URI uri = URI.create(url != null ? url : "postgres://app@127.0.0.1:7432/jobs");
        String address = uri.getRawAuthority().replaceFirst(".*@", "");
        String path = uri.getRawPath().isEmpty() ? "/" : uri.getRawPath();
        // JDBC knows sslmode and sslrootcert by the same names as libpq.
        String options = uri.getRawQuery() == null ? "" : "?" + uri.getRawQuery();

        PGSimpleDataSource source = new PGSimpleDataSource();
        source.setUrl("jdbc:postgresql://" + address + path + options);
        if (uri.getUserInfo() != null) {
            String[] login = uri.getUserInfo().split(":", 2);
            source.setUser(login[0]);
            source.setPassword(login.length > 1 ? login[1] : null);
        }
        return source;
    }
}
