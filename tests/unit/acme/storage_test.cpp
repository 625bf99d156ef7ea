#include "prws/acme/storage.hpp"

#include <gmock/gmock.h>

#include "../../support.hpp"
#include "prws/acme/attempt_record.hpp"

namespace prws::acme {
namespace {

// Stored by format version 1. A later release must still read it.
constexpr std::string_view version_1_record = R"({
  "attempt_count": 3,
  "error_reason": "rate_limit",
  "last_error": "too many \"orders\"",
  "next_attempt": "1970-01-01T01:00:00Z",
  "serial_number": "AIdlQyE"
}
)";

TEST(AcmeAttemptRecord, FormatIsStable) {
  const AttemptRecord record{"AIdlQyE", 3, 3600, "too many \"orders\"", ErrorReason::rate_limit};
  EXPECT_EQ(format_attempt_record(record), version_1_record);
  EXPECT_EQ(parse_attempt_record(version_1_record, 0), record);
}

TEST(AcmeAttemptRecord, TruncatedOrMistypedTextIsRejected) {
  for (std::size_t size = 0; size < version_1_record.size() - 1; ++size)
    EXPECT_FALSE(parse_attempt_record(version_1_record.substr(0, size), 0)) << size;
  for (const char* count : {"-3", "3.5", "\"3\"", "4294967299"}) {
    std::string text(version_1_record);
    EXPECT_FALSE(parse_attempt_record(text.replace(text.find('3'), 1, count), 0)) << count;
  }
}

TEST(AcmeAttemptRecord, NextAttemptBeyondEveryBackoffIsDiscarded) {
  const std::string text = format_attempt_record({"", 1, 365 * 24 * 3600});
  EXPECT_EQ(parse_attempt_record(text, 0).value().next_attempt, 0);
}

TEST(AcmeAttemptRecord, FailureWaitsForTheBackoffOrALaterRetryAfter) {
  const auto first = add_failure({}, {ErrorReason::connection, "refused", 1010}, 1000);
  EXPECT_EQ(first, (AttemptRecord{"", 1, 1060, "refused", ErrorReason::connection}));
  const auto second =
      add_failure(first, {ErrorReason::rate_limit, std::string(5000, '\xff'), 9000}, 1060);
  EXPECT_EQ(second.next_attempt, 9000);
  EXPECT_EQ(second.last_error.size(), 1024U);
  EXPECT_EQ(parse_attempt_record(format_attempt_record(second), 1060).value().attempt_count, 2U);
}

class AcmeStorage : public testing::Test {
 protected:
  const test::TemporaryDirectory directory;
  const Storage storage{test::build_settings(
      "/", {{"state_directory", directory.path}, {"acme.directory", "https://127.0.0.1/dir"}})};
};

TEST_F(AcmeStorage, OneWriterHoldsTheLock) {
  auto writer = StorageWriter::try_lock(storage);
  EXPECT_TRUE(writer);
  EXPECT_FALSE(StorageWriter::try_lock(storage));
  writer.reset();
  EXPECT_TRUE(StorageWriter::try_lock(storage));
}

TEST_F(AcmeStorage, WriteReplacesTheFileWithAPrivateOne) {
  const std::string path = storage.get_certificate_path("a.test");
  EXPECT_EQ(read_state_file(path), std::nullopt);
  const auto writer = StorageWriter::try_lock(storage).value();
  writer.write_file(path, "old");
  std::filesystem::create_hard_link(path, directory.path / "link");
  writer.write_file(path, "new");
  EXPECT_EQ(read_state_file(path), "new");
  EXPECT_EQ(read_state_file(directory.path / "link"), "old");
  EXPECT_EQ(std::filesystem::status(path).permissions(), static_cast<std::filesystem::perms>(0600));
}

TEST_F(AcmeStorage, LaterFormatVersionIsNotModified) {
  directory.write_file("acme/format", "2\n");
  directory.write_file("acme/tmp/file", "of a later release");
  EXPECT_THAT([this] { StorageWriter::try_lock(storage); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("format version 2")));
  EXPECT_TRUE(std::filesystem::exists(directory.path / "acme/tmp/file"));
}

}  // namespace
}  // namespace prws::acme
