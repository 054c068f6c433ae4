#include "support/temporary_folder.h"

#include <unistd.h>

#include <cstdlib>
#include <string>

#include "base/error.h"

namespace brasa {

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "brasa-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw_system_error("cannot create " + pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace brasa
