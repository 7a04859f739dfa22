// Fukuii's RocksDB, opened by the same rocksdbjni with the same options. A line is an entry:
// the column family, the key and the value, the last two in hex. With no value it is a deletion.
//
//   Rocks load DIR FILE   writes the file's entries: a first half to tables, the rest to the log
//   Rocks dump DIR        verifies every checksum, compacts, and prints every entry
//   Rocks hold DIR        keeps it open until it is killed

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import org.rocksdb.*;

public class Rocks {
  static final List<String> FAMILIES =
      List.of("default", "r", "h", "b", "n", "c", "w", "s", "k", "i", "f", "l", "m", "d", "a", "g", "q");
  static final HexFormat HEX = HexFormat.of();

  public static void main(String[] args) throws Exception {
    RocksDB.loadLibrary();
    var table = new BlockBasedTableConfig().setBlockSize(16384).setFilterPolicy(new BloomFilter(10, false));
    var familyOptions =
        new ColumnFamilyOptions()
            .setCompressionType(CompressionType.LZ4_COMPRESSION)
            .setBottommostCompressionType(CompressionType.ZSTD_COMPRESSION)
            .setLevelCompactionDynamicLevelBytes(true)
            .setTableFormatConfig(table);
    var options = new DBOptions().setCreateIfMissing(true).setCreateMissingColumnFamilies(true).setParanoidChecks(true);
    var descriptors = FAMILIES.stream().map(name -> new ColumnFamilyDescriptor(name.getBytes(), familyOptions)).toList();
    var handles = new ArrayList<ColumnFamilyHandle>();
    try (var db = RocksDB.open(options, args[1], descriptors, handles)) {
      switch (args[0]) {
        case "load" -> load(db, handles, Files.readAllLines(Path.of(args[2])));
        case "dump" -> dump(db, handles);
        case "hold" -> {
          System.err.println("holding");
          Thread.sleep(Long.MAX_VALUE);
        }
        default -> throw new IllegalArgumentException(args[0]);
      }
    }
  }

  static void load(RocksDB db, List<ColumnFamilyHandle> handles, List<String> lines) throws RocksDBException {
    for (int index = 0; index < lines.size(); index++) {
      var words = lines.get(index).split(" ");
      var family = handles.get(FAMILIES.indexOf(words[0]));
      if (words.length > 2) {
        db.put(family, HEX.parseHex(words[1]), HEX.parseHex(words[2]));
      } else {
        db.delete(family, HEX.parseHex(words[1]));
      }
      if (index == lines.size() / 2) {
        compact(db, handles);
      }
    }
  }

  static void dump(RocksDB db, List<ColumnFamilyHandle> handles) throws RocksDBException {
    db.verifyChecksum();
    compact(db, handles);
    var text = new StringBuilder();
    for (int index = 0; index < handles.size(); index++) {
      try (var entries = db.newIterator(handles.get(index))) {
        for (entries.seekToFirst(); entries.isValid(); entries.next()) {
          text.append(String.join(" ", FAMILIES.get(index), HEX.formatHex(entries.key()), HEX.formatHex(entries.value())));
          text.append('\n');
        }
        entries.status();
      }
    }
    System.out.print(text);
  }

  static void compact(RocksDB db, List<ColumnFamilyHandle> handles) throws RocksDBException {
    var options = new CompactRangeOptions().setBottommostLevelCompaction(CompactRangeOptions.BottommostLevelCompaction.kForce);
    for (var family : handles) {
      db.compactRange(family, null, null, options);
    }
  }
}
