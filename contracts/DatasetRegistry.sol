// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {SiteRegistry} from "./SiteRegistry.sol";

/// @title The versions of each site's datasets
/// @author Consent Ledger
/// @notice Versions are numbered across the consortium in order of arrival, so a study can tell
/// which of them came before it.
contract DatasetRegistry {
    struct Version {
        uint32 site;
        uint64 previous;
        uint48 registeredAt;
        bytes32 series;
        bytes32 root;
        bytes32 schemaHash;
    }

    SiteRegistry private immutable _sites;

    uint64 private _count;
    mapping(uint64 number => Version) private _versions;
    mapping(uint32 site => mapping(bytes32 series => uint64 number)) private _newest;

    /// @notice A site registered a version of a dataset.
    /// @param site The site.
    /// @param series The dataset's blinded name.
    /// @param number The version's number.
    event DatasetRegistered(uint32 indexed site, bytes32 indexed series, uint64 indexed number);

    error DatasetRegistryAlreadyRegistered(uint64 number);
    error DatasetRegistryUnknownVersion(uint64 number);

    /// @notice Attach the registry to a consortium.
    /// @param sites The consortium's sites.
    constructor(SiteRegistry sites) {
        _sites = sites;
    }

    /// @notice Add a version to one of the calling site's datasets.
    /// @param series The dataset's blinded name.
    /// @param root The RFC 9162 root of the patients' leaves.
    /// @param schemaHash The blinded hash of its form, size, tables and columns.
    function register(bytes32 series, bytes32 root, bytes32 schemaHash) external {
        uint32 site = _sites.activeSiteOf(msg.sender);
        uint64 previous = _newest[site][series];
        require(_versions[previous].root != root, DatasetRegistryAlreadyRegistered(previous));
        uint64 number = ++_count;
        _versions[number] = Version(site, previous, Time.timestamp(), series, root, schemaHash);
        _newest[site][series] = number;
        emit DatasetRegistered(site, series, number);
    }

    /// @notice Find a dataset's newest version among the consortium's first `limit`.
    /// @param site The site.
    /// @param series The dataset's blinded name.
    /// @param limit The highest number that counts.
    /// @return number The version, or 0 if there was none.
    function newest(uint32 site, bytes32 series, uint64 limit)
        external
        view
        returns (uint64 number)
    {
        number = _newest[site][series];
        while (number > limit) {
            number = _versions[number].previous;
        }
    }

    /// @notice Read a version.
    /// @param number The version's number.
    /// @return The version.
    function getVersion(uint64 number) external view returns (Version memory) {
        require(_versions[number].site != 0, DatasetRegistryUnknownVersion(number));
        return _versions[number];
    }

    /// @notice Count the consortium's versions.
    /// @return The highest number.
    function count() external view returns (uint64) {
        return _count;
    }

    /// @notice Read what the constructor fixed.
    /// @return sites The consortium's sites.
    function terms() external view returns (SiteRegistry sites) {
        return _sites;
    }
}
