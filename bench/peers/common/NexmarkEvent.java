import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.module.blackbird.BlackbirdModule;
import java.io.IOException;
import java.io.UncheckedIOException;

/** One of a person, an auction and a bid, with the fields that the queries use. The parser skips the others. */
public final class NexmarkEvent {
  public Person Person;
  public Auction Auction;
  public Bid Bid;

  @JsonIgnoreProperties(ignoreUnknown = true)
  public static final class Person {
    public long id;
    public long date_time;
    public String name;
    public String city;
    public String state;

    boolean isLocal() {
      return state.equals("or") || state.equals("id") || state.equals("ca");
    }
  }

  @JsonIgnoreProperties(ignoreUnknown = true)
  public static final class Auction {
    public long id;
    public long seller;
    public long category;
    public long date_time;
    public long expires;
  }

  @JsonIgnoreProperties(ignoreUnknown = true)
  public static final class Bid {
    public long auction;
    public long bidder;
    public long price;
    public long date_time;
    public String extra;
  }

  @JsonIgnoreProperties(value = "extra", ignoreUnknown = true)
  private interface WithoutExtra {}

  private static final ObjectMapper MAPPER = new ObjectMapper().registerModule(new BlackbirdModule());
  private static final ObjectReader WHOLE = MAPPER.readerFor(NexmarkEvent.class);
  private static final ObjectReader SLIM = MAPPER.copy().addMixIn(Bid.class, WithoutExtra.class).readerFor(NexmarkEvent.class);

  static NexmarkEvent parse(byte[] json, boolean withExtra) {
    try {
      return (withExtra ? WHOLE : SLIM).readValue(json);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** A query's result: a JSON array. */
  static byte[] row(Object... cells) {
    try {
      return MAPPER.writeValueAsBytes(cells);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** Times are even and session gaps odd, because engines differ on a pause of exactly the gap. */
  long time() {
    return (Bid != null ? Bid.date_time : Auction != null ? Auction.date_time : Person.date_time) & ~1L;
  }
}
