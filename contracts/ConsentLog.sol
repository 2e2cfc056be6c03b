// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {Time} from "@openzeppelin/contracts/utils/types/Time.sol";
import {SiteRegistry} from "./SiteRegistry.sol";

/// @title Each site's append-only log of consent entries
/// @author Consent Ledger
/// @notice An entry is a 16-byte tag and a 32-byte commitment. Entries live in events. Storage
/// holds their count and running hash, so a reader can tell when a node has left some out.
contract ConsentLog {
    struct Head {
        bytes32 runningHash;
        uint64 size;
        uint48 lastBlock;
    }

    struct Loss {
        uint64 first;
        uint64 end;
        uint48 declaredAt;
    }

    /// @notice Bytes in one entry.
    uint256 public constant ENTRY_SIZE = 48;
    /// @notice The most entries in one batch. This keeps a transaction under 128 KB.
    uint256 public constant MAX_BATCH = 2000;

    SiteRegistry private immutable _sites;
    uint32 private immutable _publicationDeadline;

    mapping(uint32 site => Head) private _heads;
    mapping(uint32 site => Loss[]) private _losses;

    /// @notice A site appended a batch.
    /// @param site The site.
    /// @param first The position of the batch's first entry, counted from 0.
    /// @param previousBlock The block of the site's previous batch, so readers can skip the rest.
    /// @param time The block's time.
    /// @param entries The entries, back to back.
    event Published(
        uint32 indexed site, uint64 first, uint48 previousBlock, uint48 time, bytes entries
    );

    /// @notice A site said that it can no longer open some of its entries.
    /// @param site The site.
    /// @param first The first position that is lost.
    /// @param end The position after the last.
    event LossDeclared(uint32 indexed site, uint64 first, uint64 end);

    error ConsentLogInvalidLoss();
    error ConsentLogStaleRunningHash(bytes32 current);
    error ConsentLogInvalidBatch(uint256 length);

    /// @notice Fix the consortium's terms.
    /// @param sites The consortium's sites.
    /// @param publicationDeadline Seconds from a receipt to its entry.
    constructor(SiteRegistry sites, uint32 publicationDeadline) {
        _sites = sites;
        _publicationDeadline = publicationDeadline;
    }

    /// @notice Append a batch to the calling site's log.
    /// @param expected The running hash that the batch follows, so that a retry cannot land twice.
    /// @param entries Between 1 and `MAX_BATCH` entries, back to back.
    function publish(bytes32 expected, bytes calldata entries) external {
        uint32 site = _sites.siteOf(msg.sender);
        Head memory head = _heads[site];
        uint256 added = entries.length / ENTRY_SIZE;
        require(expected == head.runningHash, ConsentLogStaleRunningHash(head.runningHash));
        require(
            entries.length % ENTRY_SIZE == 0 && added != 0 && added <= MAX_BATCH,
            ConsentLogInvalidBatch(entries.length)
        );
        _heads[site] = Head({
            runningHash: sha256(abi.encodePacked(expected, entries)),
            size: head.size + SafeCast.toUint64(added),
            lastBlock: Time.blockNumber()
        });
        emit Published(site, head.size, head.lastBlock, Time.timestamp(), entries);
    }

    /// @notice Declare the log's last entries lost, after restoring an older backup. A consent
    /// that has a version among them permits nothing from now on.
    /// @param first The first position that is lost.
    /// @param end The log's size.
    function declareLost(uint64 first, uint64 end) external {
        uint32 site = _sites.siteOf(msg.sender);
        require(first < end && end == _heads[site].size, ConsentLogInvalidLoss());
        _losses[site].push(Loss(first, end, Time.timestamp()));
        emit LossDeclared(site, first, end);
    }

    /// @notice Read the ranges that a site has declared lost.
    /// @param site The site.
    /// @return The ranges, from the oldest declaration on.
    function getLosses(uint32 site) external view returns (Loss[] memory) {
        return _losses[site];
    }

    /// @notice Read where a site's log ends.
    /// @param site The site.
    /// @return All zero before the first batch.
    function getHead(uint32 site) external view returns (Head memory) {
        return _heads[site];
    }

    /// @notice Read what the constructor fixed.
    /// @return sites The consortium's sites.
    /// @return publicationDeadline Seconds within which a site must publish what it acknowledged.
    function terms() external view returns (SiteRegistry sites, uint32 publicationDeadline) {
        return (_sites, _publicationDeadline);
    }
}
