// A client's RocksDB, opened by rocksdbjni with that client's options.
//
//   load PROFILE DIR FILE   applies the file's entries, and leaves the last ones in the log
//   dump PROFILE DIR FILE   verifies every checksum, compacts, and writes every entry to the file
//   verify PROFILE DIR      verifies every checksum, and prints the seconds from opening on as JSON
//   hold PROFILE DIR        keeps the database open until it is killed
//
// With no arguments it takes one command from each line of its input, with tabs between the words,
// and answers each with a line: `ok`, or the error.
//
// An entry is a key and a value, each after its length in four bytes. A key begins with the name of
// its column family, after that name's length in one byte. An empty value is a deletion. An empty
// key is an order, `flush` or `compact`. A dump also lists each family's name under the family "".

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.*;
import java.util.*;
import org.rocksdb.*;

public class Rocks {
  record Profile(List<String> families, String database, String family, String table, Set<String> withBlobs) {}

  static final String BLOBS = "enable_blob_files=true;min_blob_size=100;blob_compression_type=kLZ4Compression;";
  static final Map<String, Profile> PROFILES =
      Map.of(
          "besu",
          new Profile(
              List.of("\1", "\2", "\3", "\4", "\6", "\7", "\10", "\11", "\12", "\13", "\14", "\22"),
              "recycle_log_file_num=16;max_total_wal_size=1073741824;",
              "compression=kLZ4Compression;level_compaction_dynamic_level_bytes=true;",
              "format_version=5;block_size=32768;filter_policy=bloomfilter:10:false;",
              Set.of("\1", "\12")),
          "fukuii",
          new Profile(
              List.of("r", "h", "b", "n", "c", "w", "s", "k", "i", "f", "l", "m", "d", "a", "g", "q"),
              "paranoid_checks=true;",
              "compression=kLZ4Compression;bottommost_compression=kZSTD;level_compaction_dynamic_level_bytes=true;",
              "block_size=16384;filter_policy=bloomfilter:10:false;",
              Set.of()),
          "nethermind",
          new Profile(
              List.of("blocks"),
              "paranoid_checks=true;",
              "compression=kSnappyCompression;",
              "format_version=5;block_size=16000;index_type=kTwoLevelIndexSearch;partition_filters=true;"
                  + "metadata_block_size=512;data_block_index_type=kDataBlockBinaryAndHash;filter_policy=ribbonfilter:10;",
              Set.of("blocks")));

  public static void main(String[] args) throws Exception {
    RocksDB.loadLibrary();
    if (args.length > 0) {
      run(args);
      return;
    }
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      try {
        run(line.split("\t"));
        System.out.println("ok");
      } catch (RocksDBException | IllegalStateException error) {
        System.out.println(error.toString().replace('\n', ' '));
      }
    }
  }

  static void run(String[] words) throws Exception {
    var profile = PROFILES.get(words[1]);
    var names = new LinkedHashSet<>(List.of("default"));
    if (new File(words[2]).list((folder, name) -> !name.equals("LOCK")).length == 0) {
      names.addAll(profile.families);
    } else {
      RocksDB.listColumnFamilies(new Options(), words[2]).forEach(name -> names.add(new String(name, ISO_8859_1)));
    }
    var descriptors = names.stream().map(name -> new ColumnFamilyDescriptor(bytes(name), familyOptions(profile, name))).toList();
    var handles = new ArrayList<ColumnFamilyHandle>();
    var isVerify = words[0].equals("verify");
    var began = System.nanoTime();
    try (var options = DBOptions.getDBOptionsFromProps(properties(profile.database)).setCreateIfMissing(true).setCreateMissingColumnFamilies(true);
        var db = isVerify ? RocksDB.openReadOnly(options, words[2], descriptors, handles) : RocksDB.open(options, words[2], descriptors, handles)) {
      var families = new LinkedHashMap<String, ColumnFamilyHandle>();
      names.forEach(name -> families.put(name, handles.get(families.size())));
      switch (words[0]) {
        case "load" -> load(db, families, words[3]);
        case "dump" -> dump(db, families, words[3]);
        case "verify" -> {
          db.verifyChecksum();
          System.out.printf(Locale.ROOT, "{\"seconds\": %f}%n", (System.nanoTime() - began) / 1e9);
        }
        case "hold" -> {
          System.err.println("holding");
          Thread.sleep(Long.MAX_VALUE);
        }
        default -> throw new IllegalArgumentException(words[0]);
      }
    } finally {
      descriptors.forEach(descriptor -> descriptor.getOptions().close());
    }
  }

  static ColumnFamilyOptions familyOptions(Profile profile, String name) {
    var options = properties(profile.family + (profile.withBlobs.contains(name) ? BLOBS : ""));
    // Besu collects the garbage of its trie logs, and not that of its chain.
    options.put("enable_blob_garbage_collection", String.valueOf(name.equals("\12")));
    options.put("block_based_table_factory", "{" + profile.table + "}");
    return Objects.requireNonNull(ColumnFamilyOptions.getColumnFamilyOptionsFromProps(options));
  }

  static Properties properties(String options) {
    var properties = new Properties();
    Arrays.stream(options.split(";")).map(option -> option.split("=")).forEach(pair -> properties.put(pair[0], pair[1]));
    return properties;
  }

  static void load(RocksDB db, Map<String, ColumnFamilyHandle> families, String file) throws Exception {
    try (var input = new DataInputStream(new BufferedInputStream(new FileInputStream(file), 1 << 20));
        var batch = new WriteBatch();
        var options = new WriteOptions()) {
      for (byte[] entryKey; (entryKey = readField(input)) != null; ) {
        var value = readField(input);
        if (entryKey.length == 0 || batch.count() == 100) {
          db.write(options, batch);
          batch.clear();
        }
        if (entryKey.length == 0) {
          db.flush(new FlushOptions().setWaitForFlush(true), List.copyOf(families.values()));
          if (Arrays.equals(value, bytes("compact"))) {
            compact(db, families.values());
          }
          continue;
        }
        var family = families.get(new String(entryKey, 1, entryKey[0], ISO_8859_1));
        var key = Arrays.copyOfRange(entryKey, 1 + entryKey[0], entryKey.length);
        if (value.length > 0) {
          batch.put(family, key, value);
        } else {
          batch.delete(family, key);
        }
      }
      db.write(options, batch);
    }
  }

  static void dump(RocksDB db, Map<String, ColumnFamilyHandle> families, String file) throws Exception {
    db.verifyChecksum();
    // A lookup trusts the filters and the order of the files, which the compaction replaces.
    var before = readAll(db, families, OutputStream.nullOutputStream(), true);
    compact(db, families.values());
    try (var output = new BufferedOutputStream(new FileOutputStream(file), 1 << 20)) {
      if (readAll(db, families, output, false) != before) {
        throw new IllegalStateException("the compaction has changed the entries");
      }
    }
  }

  // Gives a checksum of what it has written.
  static long readAll(RocksDB db, Map<String, ColumnFamilyHandle> families, OutputStream sink, boolean looksUp) throws Exception {
    var checked = new java.util.zip.CheckedOutputStream(sink, new java.util.zip.CRC32C());
    var output = new DataOutputStream(new BufferedOutputStream(checked));
    for (var family : families.entrySet()) {
      writeEntry(output, "", bytes(family.getKey()), bytes("family"));
      try (var entries = db.newIterator(family.getValue())) {
        for (entries.seekToFirst(); entries.isValid(); entries.next()) {
          byte[] key = entries.key(), value = entries.value();
          if (looksUp && !Arrays.equals(db.get(family.getValue(), key), value)) {
            throw new IllegalStateException("a lookup differs from the scan");
          }
          writeEntry(output, family.getKey(), key, value);
        }
        entries.status();
      }
    }
    output.flush();
    return checked.getChecksum().getValue();
  }

  static void compact(RocksDB db, Collection<ColumnFamilyHandle> families) throws RocksDBException {
    var options = new CompactRangeOptions().setBottommostLevelCompaction(CompactRangeOptions.BottommostLevelCompaction.kForceOptimized);
    for (var family : families) {
      db.compactRange(family, null, null, options);
    }
  }

  // Null at the end of the input.
  static byte[] readField(DataInputStream input) throws IOException {
    try {
      return input.readNBytes(input.readInt());
    } catch (EOFException end) {
      return null;
    }
  }

  static void writeEntry(DataOutputStream output, String family, byte[] key, byte[] value) throws IOException {
    output.writeInt(1 + family.length() + key.length);
    output.write(family.length());
    output.write(bytes(family));
    output.write(key);
    output.writeInt(value.length);
    output.write(value);
  }

  static byte[] bytes(String text) {
    return text.getBytes(ISO_8859_1);
  }
}
